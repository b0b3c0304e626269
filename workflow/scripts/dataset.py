from topicap.pipeline.job import run_rule
from topicap.pipeline.stages.dataset import DatasetStage

run_rule(DatasetStage, snakemake)
