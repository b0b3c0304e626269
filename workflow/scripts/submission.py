from topicap.pipeline.stages.submission import SubmissionStage

from topicap.pipeline.job import run_rule

run_rule(SubmissionStage, snakemake)
