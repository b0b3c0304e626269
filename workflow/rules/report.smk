rule table2:
    """Both papers' main table."""
    input:
        results.stamp,
        results.runs,
        results.models,
    output:
        results.table,
    log:
        work.log("report", "table2"),
    localrule: True
    params:
        view=results.view,
    script:
        "../scripts/table2.py"


rule model:
    """A row's model, as a folder that captions alone."""
    input:
        results.stamp,
        results.model_parts,
    output:
        directory(results.model),
    log:
        work.log("report", "model-{row}"),
    localrule: True
    params:
        row=results.row,
        work_dir=lambda wildcards: work.folder,
    script:
        "../scripts/model.py"
