from topicap.runtime.process import configure_process
from topicap.runtime.signals import follow_workflow

configure_process()
follow_workflow()
snakemake.params.result.write(snakemake.log[0])
