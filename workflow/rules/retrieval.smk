rule retrieval:
    """Train order embeddings of images, captions and topics."""
    input:
        ancient(work.needs("retrieval")),
    output:
        work.done("retrieval"),
    log:
        work.log("retrieval"),
    threads: work.threads
    resources:
        gpu=1,
    script:
        "../scripts/build.py"
