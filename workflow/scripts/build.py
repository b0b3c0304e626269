from topicap.pipeline.job import build

build(snakemake.output[0], snakemake.threads, snakemake.log[0], snakemake.resources.get("gpu", 0))
