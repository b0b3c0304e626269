from topicap.pipeline.job import run_rule
from topicap.pipeline.stages.detector_env import DetectorEnvStage

run_rule(DetectorEnvStage, snakemake)
