rule captioner:
    """Train a captioner, keeping its best epoch by validation CIDEr."""
    input:
        dataset=made_by("dataset"),
        vocabulary=made_by("vocabulary"),
        features=made_by("features", "joined_regions", "imported"),
        topics=made_by("caption_topics", "image_topics"),  # rows with CLTA, or with one topic a caption
        sae=made_by("sae"),  # rows with the auto-encoder
        classifier=made_by("classifier"),  # guided rows
        retrieval=made_by("retrieval"),  # guided rows with order embeddings
        start=made_by("captioner"),  # self-critical rows, rows with start_from, and ensembles
    output:
        work.done("captioner"),
    log:
        work.log("captioner"),
    benchmark:
        work.benchmark("captioner")
    priority: SHARED_GPU_PRIORITY
    threads: work.threads
    resources:
        gpu=work.gpus,
    script:
        "../scripts/run_stage.py"


rule captions:
    """Caption the test split."""
    input:
        captioner=made_by("captioner"),
        dataset=made_by("dataset"),
        features=made_by("features", "joined_regions", "imported"),
    output:
        work.done("captions"),
    log:
        work.log("captions"),
    benchmark:
        work.benchmark("captions")
    priority: SHARED_GPU_PRIORITY
    threads: work.threads
    resources:
        gpu=work.gpus,
    script:
        "../scripts/run_stage.py"
