from pathlib import Path

from snakemake.utils import min_version

from topicap.runs.workflow import open_workflow

min_version("9.0")


configfile: Path(workflow.basedir, "config", "config.yaml")


work, results = open_workflow(config, workflow.is_main_process)


onstart:
    results.start()


rule all:
    input:
        results.path("table2.csv"),


include: "workflow/rules/data.smk"
include: "workflow/rules/features.smk"
include: "workflow/rules/topics.smk"
include: "workflow/rules/retrieval.smk"
include: "workflow/rules/sae.smk"
include: "workflow/rules/captioner.smk"
include: "workflow/rules/evaluate.smk"
include: "workflow/rules/report.smk"
