from topicap.pipeline.job import run_rule
from topicap.pipeline.stages.examples import ExamplesStage

run_rule(ExamplesStage, snakemake)
