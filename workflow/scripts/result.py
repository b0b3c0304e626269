from topicap.runtime.supervisor import follow_workflow

follow_workflow()
snakemake.params.result.write(snakemake.log[0])
