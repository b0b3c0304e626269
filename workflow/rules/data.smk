rule download:
    """Fetch what the default folder lacks of COCO and Karpathy's split. Compute nodes are often offline."""
    input:
        ancient(work.needs("download")),
    output:
        work.done("download"),
    log:
        work.log("download"),
    priority: 1
    localrule: True
    script:
        "../scripts/build.py"


rule scenes:
    """Generate scenes and their captions."""
    input:
        ancient(work.needs("scenes")),
    output:
        work.done("scenes"),
    log:
        work.log("scenes"),
    script:
        "../scripts/build.py"


rule dataset:
    """Read images and captions, in any known form, into Parquet."""
    input:
        ancient(work.needs("dataset")),
    output:
        work.done("dataset"),
    log:
        work.log("dataset"),
    script:
        "../scripts/build.py"


rule vocabulary:
    """Count the training split's words."""
    input:
        ancient(work.needs("vocabulary")),
    output:
        work.done("vocabulary"),
    log:
        work.log("vocabulary"),
    script:
        "../scripts/build.py"
