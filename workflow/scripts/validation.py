from topicap.pipeline.job import run_rule
from topicap.pipeline.stages.validation import ValidationStage

run_rule(ValidationStage, snakemake)
