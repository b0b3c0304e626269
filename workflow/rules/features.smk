from topicap.pipeline.stages.backbone import fetches_detector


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
    priority: WEIGHTS_PRIORITY
    localrule: True
    # With a detector, the weights are fetched before COCO's download or any other long job starts.
    threads: lambda wildcards: all_local_cores(wildcards) if fetches_detector(work.to_make.values()) else 1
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
