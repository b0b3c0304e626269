from topicap.pipeline.job import run_rule
from topicap.pipeline.stages.imported import ImportedStage

run_rule(ImportedStage, snakemake)
