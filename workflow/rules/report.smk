rule table2:
    """Both papers' main table, and its rows' models, except for those of `nearest`."""
    input:
        captions=results.shows("table2.csv", "captions"),
        scores=results.shows("table2.csv", "scores"),
        captioners=results.shows("table2.csv", "captioner"),
        sweeps=results.shows("table2.csv", "sweep"),
        config=if_outdated("table2.csv"),
        models=results.default_models,
    output:
        report(results.path("table2.csv"), category="Main results"),
    log:
        work.log("results", "table2"),
    localrule: True
    params:
        result=results.result("table2.csv"),
    script:
        "../scripts/result.py"


rule model:
    """A row's model, as a folder that captions alone."""
    input:
        captioner=results.shows("models/{row}", "captioner"),
        backbone=results.shows("models/{row}", "backbone"),
        topics=results.shows("models/{row}", "caption_topics", "image_topics"),
        order_embeddings=results.shows("models/{row}", "retrieval", "vocabulary"),
        sweeps=results.shows("models/{row}", "sweep"),
        config=if_outdated("models/{row}"),
    output:
        directory(results.path("models/{row,[^/]+}")),
    log:
        work.log("results", "model-{row}"),
    localrule: True
    params:
        result=results.result("models/{row}"),
    script:
        "../scripts/result.py"


rule submission_zip:
    """A row's captions for COCO's evaluation server."""
    input:
        captions=results.shows("submission/{row}.zip", "submission"),
        sweeps=results.shows("submission/{row}.zip", "sweep"),
        config=if_outdated("submission/{row}.zip"),
    output:
        results.path("submission/{row,[^/]+}.zip"),
    log:
        work.log("results", "submission-{row}"),
    localrule: True
    params:
        result=results.result("submission/{row}.zip"),
    script:
        "../scripts/result.py"


rule summary:
    """The same rows compared, their captions, the sweeps, or a page that shows it all."""
    input:
        captions=results.shows("{name}", "captions"),
        scores=results.shows("{name}", "scores"),
        dataset=results.shows("{name}", "dataset", "scenes", "vocabulary"),
        features=results.shows("{name}", "features", "joined_regions", "imported"),
        models=results.shows("{name}", "captioner", "sae", "classifier", "retrieval"),
        topics=results.shows("{name}", "caption_topics", "image_topics"),
        sweeps=results.shows("{name}", "sweep"),
        config=if_outdated("{name}"),
    output:
        report(
            results.path("{name,comparisons.csv|captions.csv|sweeps.csv|sweeps.png|report.html}"),
            category="Main results",
        ),
    log:
        work.log("results", "{name}"),
    localrule: True
    params:
        result=results.result("{name}"),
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
        captions=results.shows("{paper}/{name}", "captions"),
        scores=results.shows("{paper}/{name}", "scores", "reconstructions"),
        dataset=results.shows("{paper}/{name}", "dataset", "scenes"),
        features=results.shows("{paper}/{name}", "features", "joined_regions", "imported"),
        models=results.shows("{paper}/{name}", "captioner", "sae", "classifier", "retrieval"),
        topics=results.shows("{paper}/{name}", "caption_topics", "image_topics"),
        sweeps=results.shows("{paper}/{name}", "sweep"),
        config=if_outdated("{paper}/{name}"),
    output:
        report(
            results.path("{paper,prior|guided}/{name,[^/]+(?<!.md)(?<!.tex)}"), category="The {paper} paper"
        ),
    log:
        work.log("results", "{paper}-{name}"),
    localrule: True
    params:
        result=results.result("{paper}/{name}"),
    script:
        "../scripts/result.py"


rule diagnostic:
    """A look inside the rows' models. No other rule reads it."""
    input:
        dataset=results.shows("diagnostics/{name}.csv", "dataset"),
        features=results.shows("diagnostics/{name}.csv", "features", "joined_regions", "imported"),
        models=results.shows("diagnostics/{name}.csv", "captioner", "sae"),
        topics=results.shows("diagnostics/{name}.csv", "caption_topics", "image_topics"),
        sweeps=results.shows("diagnostics/{name}.csv", "sweep"),
        config=if_outdated("diagnostics/{name}.csv"),
    output:
        report(results.path("diagnostics/{name}.csv"), category="Diagnostics"),
    log:
        work.log("results", "diagnostic-{name}"),
    localrule: True
    params:
        result=results.result("diagnostics/{name}.csv"),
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
