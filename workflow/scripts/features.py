from topicap.pipeline.job import run_rule
from topicap.pipeline.stages.features import FeaturesStage

run_rule(FeaturesStage, snakemake)
