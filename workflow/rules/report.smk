rule table2:
    """Both papers' main table, and its rows' models."""
    input:
        results.needs("table2.csv", ancient),
        results.models,
    output:
        results.path("table2.csv"),
    log:
        work.log("results", "table2"),
    localrule: True
    params:
        recipe=results.recipe("table2.csv"),
    script:
        "../scripts/result.py"


rule model:
    """A row's model, as a folder that captions alone."""
    input:
        results.needs("models/{row}", ancient),
    output:
        directory(results.path("models/{row,[^/]+}")),
    log:
        work.log("results", "model-{row}"),
    localrule: True
    params:
        recipe=results.recipe("models/{row}"),
    script:
        "../scripts/result.py"


rule summary:
    """The same rows compared, their captions, or a page that shows it all."""
    input:
        results.needs("{name}", ancient),
    output:
        results.path("{name,comparisons.csv|captions.csv|report.html}"),
    log:
        work.log("results", "{name}"),
    localrule: True
    params:
        recipe=results.recipe("{name}"),
    script:
        "../scripts/result.py"


rule table_as_text:
    """Any table as Markdown or LaTeX."""
    input:
        results.path("{table}.csv"),
    output:
        results.path("{table}.{form,md|tex}"),
    log:
        work.log("results", "{table}.{form}"),
    localrule: True
    script:
        "../scripts/table_as_text.py"


rule paper_result:
    """One of a paper's own tables or figures."""
    input:
        results.needs("{paper}/{name}", ancient),
    output:
        results.path("{paper,prior|guided}/{name,[^/]+(?<!.md)(?<!.tex)}"),
    log:
        work.log("results", "{paper}-{name}"),
    localrule: True
    params:
        recipe=results.recipe("{paper}/{name}"),
    script:
        "../scripts/result.py"


rule prior:
    """Every table and figure of the prior-knowledge paper."""
    input:
        results.of_paper("prior"),


rule guided:
    """Every table and figure of the guided-attention paper."""
    input:
        results.of_paper("guided"),
