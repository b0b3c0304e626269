checkpoint sweep:
    """Choose a sweep's winner on validation. Rows that take the winner are planned only after this."""
    input:
        trials=made_by("captioner", "validation"),
    output:
        work.done("sweep"),
    log:
        work.log("sweep"),
    benchmark:
        work.benchmark("sweep")
    localrule: True
    script:
        "../scripts/run_stage.py"


rule validation:
    """Score a trial's search on the validation split."""
    input:
        captioner=made_by("captioner"),
        dataset=made_by("dataset"),
        features=made_by("features", "joined_regions", "imported"),
    output:
        work.done("validation"),
    log:
        work.log("validation"),
    benchmark:
        work.benchmark("validation")
    priority: SHARED_GPU_PRIORITY
    threads: work.threads
    resources:
        gpu=work.gpus,
    script:
        "../scripts/run_stage.py"
