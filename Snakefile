from pathlib import Path


configfile: Path(workflow.basedir, "config", "config.yaml")


include: "workflow/main.smk"


rule all:
    input:
        rules.table2.output,
