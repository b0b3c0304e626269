from topicap.runtime.signals import follow_workflow

follow_workflow()
snakemake.params.result.write(snakemake.log[0])
