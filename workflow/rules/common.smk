from snakemake.settings.types import RerunTrigger


def made_by(*rules):
    """A job's inputs from these rules. Their times do not count: a run's hash says when it is out of date."""
    return ancient(work.made_by(*rules))


def all_local_cores(wildcards):
    """Return the threads that make a job run alone, unless the workflow runs on a cluster."""
    return workflow.cores if workflow.local_exec else 1


def if_outdated(name):
    """An input that has a result written again when it shows other runs than the config asks for."""

    def trigger(wildcards):
        # An upgrade changes every script, and Snakemake would start a job for each finished run.
        # A Snakefile with rules of its own keeps Snakemake's usual triggers, which those rules need.
        if all(each.name in OUR_RULES or not each.output for each in workflow.rules):
            workflow.dag_settings.rerun_triggers = frozenset({RerunTrigger.MTIME})
        result = name.format(**wildcards)
        return ancient(results.now) if results.is_current(result) else results.now

    return trigger
