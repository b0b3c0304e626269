from pathlib import Path

from topicap.report.table import write_table
from topicap.runs.job import reporting

with reporting(Path(snakemake.log[0])):
    write_table(Path(snakemake.output[0]), snakemake.params.view)
