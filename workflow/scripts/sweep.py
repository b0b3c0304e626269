from topicap.pipeline.job import run_rule
from topicap.pipeline.stages.sweep import SweepStage

run_rule(SweepStage, snakemake)
