from topicap.pipeline.job import run_rule
from topicap.pipeline.stages.attention import AttentionStage

run_rule(AttentionStage, snakemake)
