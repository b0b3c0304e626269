from topicap.pipeline.job import run_rule
from topicap.pipeline.stages.joined_regions import JoinedRegionsStage

run_rule(JoinedRegionsStage, snakemake)
