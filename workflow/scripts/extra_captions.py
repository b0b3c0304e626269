from topicap.pipeline.job import run_rule
from topicap.pipeline.stages.extra_captions import ExtraCaptionsStage

run_rule(ExtraCaptionsStage, snakemake)
