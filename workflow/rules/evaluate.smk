from topicap.metrics.spice import CORENLP_JARS
from topicap.pipeline.stages.scores import ScoringJobs

scoring_jobs = ScoringJobs(work.folder, work.to_make, results.plan)
# Snakemake limits `mem_mb` only if the command sets a limit, so large scoring jobs also take turns through a
# resource of their own. `--resources large_scoring=2` lets two of them run at once.
workflow.global_resources.setdefault("large_scoring", 1)


rule scores:
    """Score a model's test captions. It runs locally, because its hash says whether this machine has Java."""
    input:
        captions=made_by("captions"),
        dataset=made_by("dataset"),
        corenlp=ancient(scoring_jobs.jars_to_download),
    output:
        work.done("scores"),
    log:
        work.log("scores"),
    benchmark:
        work.benchmark("scores")
    localrule: True
    threads: scoring_jobs.threads
    resources:
        mem_mb=scoring_jobs.memory_mb,
        large_scoring=scoring_jobs.large_scoring,
    script:
        "../scripts/run_stage.py"


rule corenlp:
    """Download the CoreNLP jars that SPICE needs."""
    output:
        [str(scoring_jobs.corenlp / jar) for jar in CORENLP_JARS],
    log:
        work.log("corenlp", "download"),
    priority: DOWNLOAD_PRIORITY  # If the download fails, it should do so before anything is trained.
    localrule: True
    params:
        url=scoring_jobs.corenlp_url,
    script:
        "../scripts/corenlp.py"


rule submission:
    """Caption all of COCO's val2014 and test2014."""
    input:
        captioner=made_by("captioner"),
        backbone=made_by("backbone"),
        environment=made_by("detector_env"),  # rows that read a detector's regions
    output:
        work.done("submission"),
    log:
        work.log("submission"),
    benchmark:
        work.benchmark("submission")
    threads: work.threads
    resources:
        gpu=work.gpus,
    script:
        "../scripts/run_stage.py"
