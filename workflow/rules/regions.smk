rule detector_env:
    """Build the conda environment in which detectron2 runs."""
    input:
        ancient(work.needs("detector_env")),
    output:
        work.done("detector_env"),
    log:
        work.log("detector_env"),
    priority: 1
    localrule: True
    script:
        "../scripts/build.py"


rule regions:
    """Run the detector over one shard of the images."""
    input:
        ancient(work.needs("regions")),
    output:
        work.done("regions"),
    log:
        work.log("regions"),
    threads: work.threads("regions")
    resources:
        gpu=work.gpus("regions"),
    script:
        "../scripts/build.py"


rule joined_regions:
    """Link the shards' files into one store."""
    input:
        ancient(work.needs("joined_regions")),
    output:
        work.done("joined_regions"),
    log:
        work.log("joined_regions"),
    localrule: True
    script:
        "../scripts/build.py"


rule imported:
    """Read region features that were made elsewhere into a store."""
    input:
        ancient(work.needs("imported")),
    output:
        work.done("imported"),
    log:
        work.log("imported"),
    script:
        "../scripts/build.py"
