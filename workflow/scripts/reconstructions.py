from topicap.pipeline.job import run_rule
from topicap.pipeline.stages.reconstructions import ReconstructionsStage

run_rule(ReconstructionsStage, snakemake)
