from topicap.pipeline.job import run_rule
from topicap.pipeline.stages.captions import CaptionsStage

run_rule(CaptionsStage, snakemake)
