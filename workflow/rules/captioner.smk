rule captioner:
    """Train a captioner, keeping its best epoch by validation CIDEr."""
    input:
        ancient(work.needs("captioner")),
    output:
        work.done("captioner"),
    log:
        work.log("captioner"),
    threads: work.threads("captioner")
    resources:
        gpu=work.gpus("captioner"),
    script:
        "../scripts/build.py"


rule captions:
    """Caption the test split."""
    input:
        ancient(work.needs("captions")),
    output:
        work.done("captions"),
    log:
        work.log("captions"),
    threads: work.threads("captions")
    resources:
        gpu=work.gpus("captions"),
    script:
        "../scripts/build.py"
