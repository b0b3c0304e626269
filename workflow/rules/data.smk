rule download:
    """Download the missing parts of COCO and Karpathy's split. It is local, as nodes are often offline."""
    output:
        work.done("download"),
    log:
        work.log("download"),
    benchmark:
        work.benchmark("download")
    priority: DOWNLOAD_PRIORITY
    localrule: True
    script:
        "../scripts/run_stage.py"


rule scenes:
    """Draw the demo's synthetic images and write their captions."""
    output:
        work.done("scenes"),
    log:
        work.log("scenes"),
    benchmark:
        work.benchmark("scenes")
    script:
        "../scripts/run_stage.py"


rule dataset:
    """Read images and captions, in any known format, into Parquet."""
    input:
        download=made_by("download"),  # COCO in its default folder
        scenes=made_by("scenes"),  # the demo
    output:
        work.done("dataset"),
    log:
        work.log("dataset"),
    benchmark:
        work.benchmark("dataset")
    script:
        "../scripts/run_stage.py"


rule vocabulary:
    """Build the vocabulary from the training split's captions."""
    input:
        dataset=made_by("dataset"),
    output:
        work.done("vocabulary"),
    log:
        work.log("vocabulary"),
    benchmark:
        work.benchmark("vocabulary")
    script:
        "../scripts/run_stage.py"
