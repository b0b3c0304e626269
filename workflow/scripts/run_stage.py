from topicap.pipeline.job import run_rule

run_rule(snakemake)
