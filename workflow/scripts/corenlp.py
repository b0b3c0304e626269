from pathlib import Path

from topicap.metrics.corenlp import download
from topicap.runtime.reporting import reporting
from topicap.runtime.signals import follow_workflow

follow_workflow()
with reporting(Path(snakemake.log[0])):
    download(Path(snakemake.output[0]))
