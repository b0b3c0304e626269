from pathlib import Path

from topicap.metrics.spice import download_corenlp
from topicap.runtime.reporting import reporting
from topicap.runtime.signals import follow_workflow

follow_workflow()
with reporting(Path(snakemake.log[0])):
    download_corenlp(Path(snakemake.output[0]).parent, snakemake.params.url)
