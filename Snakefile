from pathlib import Path

from topicap.settings.files import read_configs

# --configfile and --config override the defaults, key by key.
config.update(read_configs(Path(workflow.basedir, "config", "config.yaml"), config))


include: "workflow/main.smk"


rule all:
    input:
        rules.table2.output,
