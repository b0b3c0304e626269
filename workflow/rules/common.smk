from functools import cache

from snakemake.settings.types import RerunTrigger

# The detector's environment and the weights come first, so that they fail before COCO's long download.
# Snakemake maximises the sum of the running jobs' priorities, so a job that takes every core must outweigh
# all the jobs that could run in its place.
# Extraction needs a whole GPU, which it would seldom get if it had to compete with jobs that share one.
# Those in turn get free cores before CPU jobs do, so that the GPU stays busy.
ENVIRONMENT_PRIORITY = 100_000
WEIGHTS_PRIORITY = 10_000
DOWNLOAD_PRIORITY = 100
EXTRACTION_PRIORITY = 20
SHARED_GPU_PRIORITY = 1


def made_by(*rules):
    """Return a job's inputs from these rules. Their times are ignored, as a run's hash covers its inputs."""
    return ancient(work.made_by(*rules))


def all_local_cores(wildcards):
    """Return the threads that make a job run alone, unless the workflow runs on a cluster."""
    return workflow.cores if workflow.local_exec else 1


def if_outdated(name):
    """Return an input that is newer than a result only when the result no longer matches the config."""

    def trigger(wildcards):
        adapt_to_all_rules()
        result = name.format(**wildcards)
        return ancient(results.now) if results.is_current(result) else results.now

    return trigger


@cache
def adapt_to_all_rules():
    """Make the choices that depend on the user's own rules. Snakemake has read them all when this runs."""
    other_rules = [each for each in workflow.rules if each.name not in OUR_RULES]

    # An upgrade changes every script, and Snakemake would start a job for each finished run.
    # A Snakefile with rules of its own keeps Snakemake's usual triggers, which those rules need.
    if not any(each.output for each in other_rules):
        workflow.dag_settings.rerun_triggers = frozenset({RerunTrigger.MTIME})

    # A dry run replaces the executor, so there only the limit on cluster jobs shows which one was meant.
    is_local = workflow.local_exec and not (workflow.dryrun and workflow.nodes)
    if is_local:
        given = workflow.global_resources.get("gpu")
        budget = work.share_gpus(
            cores=workflow.resource_settings.cores or 1,
            max_gpus=getattr(given, "value", given),  # Early releases of Snakemake 9 keep a plain number.
            has_other_gpu_rules=any("gpu" in each.resources for each in other_rules),
        )
        if budget:
            # Snakemake counts in whole numbers, so from here on `gpu` counts slots and not GPUs.
            workflow.register_resource("gpu", budget.slots)
