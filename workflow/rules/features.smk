rule backbone:
    """Fetch a backbone's weights. It is local, as compute nodes are often offline."""
    input:
        ancient(work.needs("backbone")),
    output:
        work.done("backbone"),
    log:
        work.log("backbone"),
    priority: 1
    localrule: True
    script:
        "../scripts/build.py"


rule features:
    """Extract pooled and grid features into an Arrow store."""
    input:
        ancient(work.needs("features")),
    output:
        work.done("features"),
    log:
        work.log("features"),
    threads: work.threads("features")
    resources:
        gpu=work.gpus("features"),
    script:
        "../scripts/build.py"
