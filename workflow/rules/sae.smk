rule sae:
    """Train a sentence auto-encoder."""
    input:
        dataset=made_by("dataset"),
        vocabulary=made_by("vocabulary"),
        extra_captions=made_by("extra_captions"),  # if the config names any
    output:
        work.done("sae"),
    log:
        work.log("sae"),
    benchmark:
        work.benchmark("sae")
    priority: SHARED_GPU_PRIORITY
    threads: work.threads
    resources:
        gpu=work.gpus,
    script:
        "../scripts/run_stage.py"


rule reconstructions:
    """Score an auto-encoder on the test split's captions."""
    input:
        sae=made_by("sae"),
        dataset=made_by("dataset"),
        vocabulary=made_by("vocabulary"),
    output:
        work.done("reconstructions"),
    log:
        work.log("reconstructions"),
    benchmark:
        work.benchmark("reconstructions")
    priority: SHARED_GPU_PRIORITY
    threads: work.threads
    resources:
        gpu=work.gpus,
    script:
        "../scripts/run_stage.py"
