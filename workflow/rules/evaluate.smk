rule scores:
    """Score test captions. It is local, as the plan has seen only this machine's Java."""
    input:
        ancient(work.needs("scores")),
    output:
        work.done("scores"),
    log:
        work.log("scores"),
    localrule: True
    script:
        "../scripts/build.py"


rule corenlp:
    """Download what SPICE needs. It runs only when asked for by name."""
    output:
        directory(work.corenlp),
    log:
        work.log("corenlp", "download"),
    localrule: True
    script:
        "../scripts/corenlp.py"
