from topicap.pipeline.job import run_rule
from topicap.pipeline.stages.scores import ScoresStage

run_rule(ScoresStage, snakemake)
