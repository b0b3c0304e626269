rule retrieval:
    """Train order embeddings of images, captions and topics."""
    input:
        ancient(work.needs("retrieval")),
    output:
        work.done("retrieval"),
    log:
        work.log("retrieval"),
    threads: work.threads("retrieval")
    resources:
        gpu=work.gpus("retrieval"),
    script:
        "../scripts/build.py"
