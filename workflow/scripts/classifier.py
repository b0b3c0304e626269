from topicap.pipeline.job import run_rule
from topicap.pipeline.stages.classifier import ClassifierStage

run_rule(ClassifierStage, snakemake)
