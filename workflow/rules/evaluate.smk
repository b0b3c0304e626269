rule scores:
    """Score test captions. It is local, as the run's hash says whether this machine has Java."""
    input:
        captions=made_by("captions"),
        dataset=made_by("dataset"),
    output:
        work.done("scores"),
    log:
        work.log("scores"),
    benchmark:
        work.benchmark("scores")
    localrule: True
    resources:
        mem_mb=work.scoring_memory,
    script:
        "../scripts/run_stage.py"


rule corenlp:
    """Download what SPICE needs. It runs only when asked for by name."""
    output:
        directory(work.corenlp),
    log:
        work.log("corenlp", "download"),
    localrule: True
    script:
        "../scripts/corenlp.py"


rule submission:
    """Caption all of COCO's val2014 and test2014."""
    input:
        captioner=made_by("captioner"),
        backbone=made_by("backbone"),
    output:
        work.done("submission"),
    log:
        work.log("submission"),
    benchmark:
        work.benchmark("submission")
    threads: work.threads
    resources:
        gpu=work.gpus,
    script:
        "../scripts/run_stage.py"
