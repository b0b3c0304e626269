from topicap.pipeline.job import run_rule
from topicap.pipeline.stages.regions import RegionsStage

run_rule(RegionsStage, snakemake)
