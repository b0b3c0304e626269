rule extra_captions:
    """Read captions that have no images, to train LDA and the auto-encoder on."""
    input:
        dataset=made_by("dataset"),
    output:
        work.done("extra_captions"),
    log:
        work.log("extra_captions"),
    benchmark:
        work.benchmark("extra_captions")
    script:
        "../scripts/run_stage.py"


rule caption_topics:
    """Fit LDA to the captions, which gives CLTA its topic prior."""
    input:
        dataset=made_by("dataset"),
        extra_captions=made_by("extra_captions"),  # if the config names any
    output:
        work.done("caption_topics"),
    log:
        work.log("caption_topics"),
    benchmark:
        work.benchmark("caption_topics")
    script:
        "../scripts/run_stage.py"


rule image_topics:
    """Fit LDA to each image's joined captions, which gives the topic classifier its labels."""
    input:
        dataset=made_by("dataset"),
    output:
        work.done("image_topics"),
    log:
        work.log("image_topics"),
    benchmark:
        work.benchmark("image_topics")
    script:
        "../scripts/run_stage.py"


rule classifier:
    """Train the classifier that predicts an image's topics from its pooled feature."""
    input:
        dataset=made_by("dataset"),
        features=made_by("features", "joined_regions", "imported"),
        topics=made_by("image_topics"),
    output:
        work.done("classifier"),
    log:
        work.log("classifier"),
    benchmark:
        work.benchmark("classifier")
    priority: SHARED_GPU_PRIORITY
    threads: work.threads
    resources:
        gpu=work.gpus,
    script:
        "../scripts/run_stage.py"
