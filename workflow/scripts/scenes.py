from topicap.pipeline.job import run_rule
from topicap.pipeline.stages.scenes import ScenesStage

run_rule(ScenesStage, snakemake)
