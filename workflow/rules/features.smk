rule backbone:
    """Fetch a backbone's weights. It is local, as compute nodes are often offline."""
    input:
        environment=made_by("detector_env"),  # a detector
    output:
        work.done("backbone"),
    log:
        work.log("backbone"),
    benchmark:
        work.benchmark("backbone")
    priority: DOWNLOAD_PRIORITY
    localrule: True
    script:
        "../scripts/run_stage.py"


rule features:
    """Extract pooled and grid features into an Arrow store."""
    input:
        dataset=made_by("dataset"),
        backbone=made_by("backbone"),
        scenes=made_by("scenes"),  # the demo
    output:
        work.done("features"),
    log:
        work.log("features"),
    benchmark:
        work.benchmark("features")
    priority: EXTRACTION_PRIORITY
    threads: work.threads
    resources:
        gpu=work.gpus,
    script:
        "../scripts/run_stage.py"
