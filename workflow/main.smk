from snakemake.utils import min_version

from topicap.pipeline.workflow import open_workflow

min_version("9.0")

work, results = open_workflow(config, workflow.is_main_process, workflow.configfiles, lambda: workflow.dryrun)


onstart:
    results.start()


onsuccess:
    results.finish()


RULES_BEFORE = {rule.name for rule in workflow.rules}


include: "rules/common.smk"
include: "rules/data.smk"
include: "rules/features.smk"
include: "rules/regions.smk"
include: "rules/topics.smk"
include: "rules/retrieval.smk"
include: "rules/sae.smk"
include: "rules/captioner.smk"
include: "rules/sweeps.smk"
include: "rules/evaluate.smk"
include: "rules/report.smk"


OUR_RULES = {rule.name for rule in workflow.rules} - RULES_BEFORE
