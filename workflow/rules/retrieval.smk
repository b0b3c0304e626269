rule retrieval:
    """Train order embeddings of images, captions and topics."""
    input:
        dataset=made_by("dataset"),
        vocabulary=made_by("vocabulary"),
        features=made_by("features", "joined_regions", "imported"),
        classifier=made_by("classifier"),
        topics=made_by("image_topics"),  # rows with one topic a caption
    output:
        work.done("retrieval"),
    log:
        work.log("retrieval"),
    benchmark:
        work.benchmark("retrieval")
    priority: SHARED_GPU_PRIORITY
    threads: work.threads
    resources:
        gpu=work.gpus,
    script:
        "../scripts/run_stage.py"
