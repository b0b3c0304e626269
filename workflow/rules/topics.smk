rule extra_captions:
    """Read captions that have no images, for the priors."""
    input:
        dataset=made_by("dataset"),
    output:
        work.done("extra_captions"),
    log:
        work.log("extra_captions"),
    benchmark:
        work.benchmark("extra_captions")
    script:
        "../scripts/extra_captions.py"


rule caption_topics:
    """LDA over captions: the prior of CLTA."""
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
        "../scripts/caption_topics.py"


rule image_topics:
    """LDA over images' joined captions: the classifier's labels."""
    input:
        dataset=made_by("dataset"),
    output:
        work.done("image_topics"),
    log:
        work.log("image_topics"),
    benchmark:
        work.benchmark("image_topics")
    script:
        "../scripts/image_topics.py"


rule classifier:
    """Predict topics from the pooled feature."""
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
    threads: work.threads
    resources:
        gpu=work.one_gpu,
    script:
        "../scripts/classifier.py"
