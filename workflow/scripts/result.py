from topicap.pipeline.view import write_result

write_result(snakemake.output[0], snakemake.params.recipe, snakemake.log[0])
