rule detector_env:
    """Build the conda environment in which detectron2 runs."""
    output:
        work.done("detector_env"),
    log:
        work.log("detector_env"),
    benchmark:
        work.benchmark("detector_env")
    priority: ENVIRONMENT_PRIORITY
    localrule: True
    threads: all_local_cores  # No long job starts before the environment has passed its test.
    script:
        "../scripts/run_stage.py"


rule regions:
    """Run the detector over one shard of the images."""
    input:
        dataset=made_by("dataset"),
        backbone=made_by("backbone"),
        environment=made_by("detector_env"),
        scenes=made_by("scenes"),  # the demo
    output:
        work.done("regions"),
    log:
        work.log("regions"),
    benchmark:
        work.benchmark("regions")
    priority: EXTRACTION_PRIORITY
    threads: work.threads
    resources:
        gpu=work.gpus,
    script:
        "../scripts/run_stage.py"


rule joined_regions:
    """Link the shards' files into one store."""
    input:
        shards=made_by("regions"),
        dataset=made_by("dataset"),
        backbone=made_by("backbone"),
        scenes=made_by("scenes"),  # the demo
    output:
        work.done("joined_regions"),
    log:
        work.log("joined_regions"),
    benchmark:
        work.benchmark("joined_regions")
    localrule: True
    script:
        "../scripts/run_stage.py"


rule imported:
    """Read region features that were made elsewhere into a store."""
    input:
        dataset=made_by("dataset"),
    output:
        work.done("imported"),
    log:
        work.log("imported"),
    benchmark:
        work.benchmark("imported")
    script:
        "../scripts/run_stage.py"
