rule captioner:
    """Train a captioner, keeping its best epoch by validation CIDEr."""
    input:
        ancient(work.needs("captioner")),
    output:
        work.done("captioner"),
    log:
        work.log("captioner"),
    threads: work.threads
    resources:
        gpu=1,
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
    threads: work.threads
    resources:
        gpu=1,
    script:
        "../scripts/build.py"
