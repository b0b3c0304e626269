import sys

from snakemake.logging import logger
from snakemake.utils import min_version

from topicap.pipeline.hooks import keep_slurm_conf, resubmit_preempted_jobs
from topicap.pipeline.workflow import open_workflow
from topicap.runtime.process import configure_process

min_version("9.0")
configure_process()

work, results = open_workflow(
    config,
    main_process=workflow.is_main_process,
    files=workflow.configfiles,
    is_dry=lambda: workflow.dryrun,
    snakefile=workflow.main_snakefile,
    overrides=workflow.config_settings.config,
)
if not workflow.output_settings.dryrun:
    results.filter_messages(logger, [kind.name.lower() for kind in workflow.output_settings.quiet or ()])
if workflow.remote_exec:
    keep_slurm_conf()


onstart:
    if workflow.is_main_process:
        results.supervisor.start(has_cluster_jobs=not workflow.local_exec)
        if not workflow.local_exec and "snakemake_executor_plugin_slurm" in sys.modules:
            resubmit_preempted_jobs(sys.modules["snakemake_executor_plugin_slurm"])
    results.start(
        rules={job.rule.name for job in workflow.dag.needrun_jobs()},
        on_cluster=not workflow.local_exec,
    )


onsuccess:
    results.finish()


onerror:
    results.fail()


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


# A Snakefile may define rules of its own, before or after it includes this file.
OUR_RULES = {rule.name for rule in workflow.rules} - RULES_BEFORE
