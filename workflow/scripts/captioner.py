from topicap.pipeline.job import run_rule
from topicap.pipeline.stages.captioner import CaptionerStage

run_rule(CaptionerStage, snakemake)
