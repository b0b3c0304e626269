rule download:
    """Fetch what the default folder lacks of COCO and Karpathy's split. Compute nodes are often offline."""
    output:
        work.done("download"),
    log:
        work.log("download"),
    benchmark:
        work.benchmark("download")
    priority: 1
    localrule: True
    script:
        "../scripts/download.py"


rule scenes:
    """Generate scenes and their captions."""
    output:
        work.done("scenes"),
    log:
        work.log("scenes"),
    benchmark:
        work.benchmark("scenes")
    script:
        "../scripts/scenes.py"


rule dataset:
    """Read images and captions, in any known form, into Parquet."""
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
        "../scripts/dataset.py"


rule vocabulary:
    """Count the training split's words."""
    input:
        dataset=made_by("dataset"),
    output:
        work.done("vocabulary"),
    log:
        work.log("vocabulary"),
    benchmark:
        work.benchmark("vocabulary")
    script:
        "../scripts/vocabulary.py"
