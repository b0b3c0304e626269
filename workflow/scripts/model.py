from pathlib import Path

from topicap.report.export import export_model
from topicap.runs.job import reporting

with reporting(Path(snakemake.log[0])):
    export_model(Path(snakemake.output[0]), snakemake.params.row, snakemake.params.work_dir)
