rule attention:
    """Compute the attention maps of a row's test captions."""
    input:
        captions=made_by("captions"),
        captioner=made_by("captioner"),
        dataset=made_by("dataset"),
        features=made_by("features", "joined_regions", "imported"),
    output:
        work.done("attention"),
    log:
        work.log("attention"),
    benchmark:
        work.benchmark("attention")
    priority: SHARED_GPU_PRIORITY
    threads: work.threads
    resources:
        gpu=work.gpus,
    script:
        "../scripts/run_stage.py"


rule examples:
    """Run a model on the few test images of a figure."""
    input:
        captions=made_by("captions"),
        captioner=made_by("captioner"),
        dataset=made_by("dataset"),
        features=made_by("features", "joined_regions", "imported"),
    output:
        work.done("examples"),
    log:
        work.log("examples"),
    benchmark:
        work.benchmark("examples")
    localrule: True
    script:
        "../scripts/run_stage.py"


rule diagnostics:
    """Compute a diagnostic of one model on the training or validation data."""
    input:
        model=made_by("captioner", "sae"),
        dataset=made_by("dataset", "vocabulary"),
        features=made_by("features", "joined_regions", "imported"),
        topics=made_by("caption_topics", "image_topics"),
    output:
        work.done("diagnostics"),
    log:
        work.log("diagnostics"),
    benchmark:
        work.benchmark("diagnostics")
    priority: SHARED_GPU_PRIORITY
    threads: work.threads
    resources:
        gpu=work.gpus,
    script:
        "../scripts/run_stage.py"


rule table2:
    """Write the main table of scores. Its rows' models are exported too, except for `nearest`."""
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
    """Export a row's model as a self-contained folder."""
    input:
        captioner=results.shows("models/{row}", "captioner"),
        dataset=results.shows("models/{row}", "dataset"),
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
    """Pack a row's captions for COCO's test server."""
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
    """Write the rows' comparisons, their captions, the sweeps' trials or the HTML report."""
    input:
        captions=results.shows("{name}", "captions"),
        scores=results.shows("{name}", "scores"),
        attention=results.shows("{name}", "attention"),
        dataset=results.shows("{name}", "dataset", "scenes", "vocabulary"),
        features=results.shows("{name}", "features", "joined_regions", "imported"),
        models=results.shows("{name}", "captioner", "sae", "classifier", "retrieval"),
        topics=results.shows("{name}", "caption_topics", "image_topics"),
        sweeps=results.shows("{name}", "sweep"),
        config=if_outdated("{name}"),
    output:
        report(
            results.path("{name,comparisons.csv|captions.csv|sweeps.csv|sweeps.png|sweeps.pdf|report.html}"),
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
    """Convert a table to Markdown or LaTeX."""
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
    """Write one of a paper's own tables or figures."""
    input:
        captions=results.shows("{paper}/{name}", "captions"),
        scores=results.shows("{paper}/{name}", "scores", "reconstructions"),
        dataset=results.shows("{paper}/{name}", "dataset", "scenes"),
        examples=results.shows("{paper}/{name}", "examples"),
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
    """Write the table of one diagnostic. No other result depends on it."""
    input:
        diagnostics=results.shows("diagnostics/{name}.csv", "diagnostics"),
        models=results.shows("diagnostics/{name}.csv", "captioner", "sae"),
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
    """Write every table and figure of the prior-knowledge paper."""
    input:
        results.of_paper("prior"),


rule guided:
    """Write every table and figure of the guided-attention paper."""
    input:
        results.of_paper("guided"),
