from topicap.pipeline.job import run_rule
from topicap.pipeline.stages.submission import SubmissionStage

run_rule(SubmissionStage, snakemake)
