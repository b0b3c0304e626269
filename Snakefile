from pathlib import Path


configfile: Path(workflow.basedir, "config", "config.yaml")


include: "workflow/main.smk"
