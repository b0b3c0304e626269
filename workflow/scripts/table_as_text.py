from topicap.report.text_tables import convert

convert(snakemake.input[0], snakemake.output[0])
