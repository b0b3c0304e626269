from topicap.pipeline.job import run_rule
from topicap.pipeline.stages.download import DownloadStage

run_rule(DownloadStage, snakemake)
