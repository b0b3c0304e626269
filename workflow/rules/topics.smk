rule extra_captions:
    """Read captions that have no images, for the priors."""
    input:
        ancient(work.needs("extra_captions")),
    output:
        work.done("extra_captions"),
    log:
        work.log("extra_captions"),
    script:
        "../scripts/build.py"


rule caption_topics:
    """LDA over captions: the prior of CLTA."""
    input:
        ancient(work.needs("caption_topics")),
    output:
        work.done("caption_topics"),
    log:
        work.log("caption_topics"),
    script:
        "../scripts/build.py"


rule image_topics:
    """LDA over images' joined captions: the classifier's labels."""
    input:
        ancient(work.needs("image_topics")),
    output:
        work.done("image_topics"),
    log:
        work.log("image_topics"),
    script:
        "../scripts/build.py"


rule classifier:
    """Predict topics from the pooled feature."""
    input:
        ancient(work.needs("classifier")),
    output:
        work.done("classifier"),
    log:
        work.log("classifier"),
    threads: work.threads("classifier")
    resources:
        gpu=work.gpus("classifier"),
    script:
        "../scripts/build.py"
