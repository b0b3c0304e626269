from topicap.metrics.spice import CORENLP_JARS
from topicap.pipeline.stages.scores import ScoringJobs

scoring = ScoringJobs(work.folder, work.to_make, results.plan)
# Snakemake limits `mem_mb` only if the command sets a limit, so large scoring jobs also take turns through a
# resource of their own. `--resources large_scoring=2` lets two of them run at once.
if workflow.global_resources.get("large_scoring") is None:
    workflow.register_resource("large_scoring", 1)


rule scores:
    """Score a model's test captions. The job runs locally, because its hash says whether Java is installed here."""
    input:
        captions=made_by("captions"),
        dataset=made_by("dataset"),
        corenlp=ancient(scoring.jars_to_download),
    output:
        work.done("scores"),
    log:
        work.log("scores"),
    benchmark:
        work.benchmark("scores")
    localrule: True
    threads: scoring.threads
    resources:
        mem_mb=scoring.memory_mb,
        large_scoring=scoring.large_scoring,
    script:
        "../scripts/scores.py"


rule corenlp:
    """Download the CoreNLP jars that SPICE needs."""
    output:
        [str(scoring.corenlp / jar) for jar in CORENLP_JARS],
    log:
        work.log("corenlp", "download"),
    priority: 100  # If the download fails, it should do so before anything is trained.
    localrule: True
    params:
        url=scoring.corenlp_url,
    script:
        "../scripts/corenlp.py"


rule submission:
    """Caption all of COCO's val2014 and test2014."""
    input:
        captioner=made_by("captioner"),
        backbone=made_by("backbone"),
    output:
        work.done("submission"),
    log:
        work.log("submission"),
    benchmark:
        work.benchmark("submission")
    threads: work.threads
    resources:
        gpu=work.one_gpu,
    script:
        "../scripts/submission.py"
