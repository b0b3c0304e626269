snakemake.params.result.write(snakemake.log[0])
