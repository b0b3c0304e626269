from topicap.pipeline.job import run_rule
from topicap.pipeline.stages.backbone import BackboneStage

run_rule(BackboneStage, snakemake)
