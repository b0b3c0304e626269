from topicap.pipeline.job import run_rule
from topicap.pipeline.stages.sae import SaeStage

run_rule(SaeStage, snakemake)
