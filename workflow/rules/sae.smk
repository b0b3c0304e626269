rule sae:
    """Train a sentence auto-encoder."""
    input:
        ancient(work.needs("sae")),
    output:
        work.done("sae"),
    log:
        work.log("sae"),
    threads: work.threads("sae")
    resources:
        gpu=work.gpus("sae"),
    script:
        "../scripts/build.py"


rule reconstructions:
    """Score an auto-encoder on the test split's captions."""
    input:
        ancient(work.needs("reconstructions")),
    output:
        work.done("reconstructions"),
    log:
        work.log("reconstructions"),
    threads: work.threads("reconstructions")
    resources:
        gpu=work.gpus("reconstructions"),
    script:
        "../scripts/build.py"
