"""The stage that scores a model's stored test captions. Changing the metrics reruns only this stage."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

from topicap.data.stored import read_split
from topicap.inference.captions_file import read_captions
from topicap.io import base_model
from topicap.io.download import unreachable
from topicap.io.errors import InputError
from topicap.io.files import write_record
from topicap.metrics import meteor, siglip, spice
from topicap.metrics.java import HOW_TO_INSTALL, has_java
from topicap.metrics.metric import check_sources_unchanged, source_digests
from topicap.metrics.scoring import metric_classes, score_captions, unavailable
from topicap.metrics.settings import JAVA_METRICS, EvaluationSettings
from topicap.pipeline.cache import Run
from topicap.pipeline.plan import Plan
from topicap.pipeline.stage import Input, Job, Unhashed
from topicap.pipeline.stages.captions import add_captions
from topicap.pipeline.stages.dataset import ReadsRawData, add_dataset, caption_digests, data_of, dataset_root
from topicap.pipeline.stages.features import image_digest
from topicap.pipeline.stages.scenes import add_scenes
from topicap.settings.rows import Row

CORENLP = "corenlp"  # the folder in `work/` into which the jars for SPICE are downloaded
BASE_MEMORY_MB = 1024  # for Python, and for what Java needs besides its heap
LARGE_METRICS_MB = {"meteor": meteor.HEAP_MB, "spice": spice.HEAP_MB, "siglip_score": siglip.MEMORY_MB}


class ScoresStage(ReadsRawData):
    rule, version, files = "scores", 2, ("scores.json",)
    cost = "scoring"
    shows_settings = False
    evaluates = "captions"

    metrics: list[str]
    code: dict[str, str] | None = None  # the digest of the source of each user's metric
    java: bool  # without Java, another tokenizer is used, and the scores can differ in their last digits
    evaluation: Unhashed[EvaluationSettings]
    captions: Input[Path]
    dataset: Input[Path]

    @property
    def memory_mb(self) -> int:
        """The most memory that the job needs. Its metrics run one after another."""
        return BASE_MEMORY_MB + max(LARGE_METRICS_MB.get(name, 0) for name in self.metrics)

    @property
    def threads(self) -> int:
        """The cores that the job asks for. They are few, so that it can run beside training."""
        return 2 if {"spice", "siglip_score"} & set(self.metrics) else 1

    def jars_to_download(self, work_dir: Path) -> list[Path]:
        """Return the CoreNLP jars that the workflow must download before this job can start."""
        if "spice" not in self.metrics or self.evaluation.corenlp_folder:
            return []
        folder = work_dir / CORENLP
        return [] if spice.find_corenlp(folder) else [folder / jar for jar in spice.CORENLP_JARS]

    def preflight_errors(self, folder: Path) -> Iterator[str]:
        work_dir = folder.parents[1]
        with_java = [name for name in JAVA_METRICS if name in self.metrics]
        if with_java and not self.java:
            names = " and ".join(with_java)
            yield (
                f"Java is needed for {names}, but `java` does not run. "
                f"{HOW_TO_INSTALL}, or take {names} out of evaluation.metrics."
            )
        own_folder = self.evaluation.corenlp_folder
        if "spice" in self.metrics and own_folder and not spice.has_corenlp(own_folder):
            yield f"evaluation.corenlp: {own_folder} should hold {' and '.join(spice.CORENLP_JARS)}."
        if self.jars_to_download(work_dir) and not spice.corenlp_archive(work_dir / CORENLP).exists():
            url = _corenlp_url(self.evaluation)
            cause = _unreachable_once(url)
            if cause:
                yield (
                    f"SPICE needs CoreNLP, and {url} cannot be downloaded ({cause}). Put "
                    f"{' and '.join(spice.CORENLP_JARS)} into {work_dir / CORENLP}, "
                    "or take spice out of evaluation.metrics."
                )
        if "siglip_score" in self.metrics:
            try:
                base_model.locate(siglip.MODEL)
            except InputError as error:
                yield f"siglip_score needs its model. {error}"

    def run(self, job: Job) -> None:
        check_sources_unchanged(self.metrics, self.code)
        corenlp = self.evaluation.corenlp_folder or job.work_dir / CORENLP
        # A finished run is never scored again, so a missing or failed tool stops the job. Otherwise the
        # metric's column would stay empty even after the tool was repaired.
        missing = unavailable(self.metrics, corenlp)
        if missing:
            names = " and ".join(missing)
            raise InputError(f"{'; '.join(missing.values())}, or take {names} out of evaluation.metrics.")

        captions = read_captions(self.captions)
        by_id = {image.id: image for image in read_split(self.dataset, "test")}
        images = [by_id[image_id] for image_id in captions]
        files = []
        if _reads_images(self.metrics):
            assert self.root
            files = [self.root / image.file for image in images]
        scores = score_captions(
            list(captions.values()),
            [image.texts for image in images],
            self.metrics,
            corenlp,
            images=files,
            threads=job.threads,
            language=images[0].language,
        )
        if scores.failed:
            raise InputError(
                f"{'; '.join(scores.notes)}. "
                f"Run again, or take {' and '.join(scores.failed)} out of evaluation.metrics."
            )
        record = asdict(scores)
        del record["failed"]
        write_record(job.folder, "scores", **record)


class ScoringJobs:
    """What the rules `scores` and `corenlp` tell Snakemake about their jobs.

    `to_make` holds the unfinished runs by folder name. The job of a finished run computes nothing, so it
    asks for the least. `plan` is None in a cluster job, which runs neither rule.
    """

    def __init__(self, work_dir: Path, to_make: Mapping[str, Run], plan: Plan | None) -> None:
        self._work_dir, self._to_make = work_dir, to_make
        self.corenlp = work_dir / CORENLP
        self.corenlp_url = _corenlp_url(plan.settings.evaluation) if plan else ""

    def jars_to_download(self, wildcards: Any) -> list[str]:
        stage = self._stage(wildcards)
        return [str(jar) for jar in stage.jars_to_download(self._work_dir)] if stage else []

    def threads(self, wildcards: Any) -> int:
        stage = self._stage(wildcards)
        return stage.threads if stage else 1

    def memory_mb(self, wildcards: Any) -> int:
        stage = self._stage(wildcards)
        return stage.memory_mb if stage else BASE_MEMORY_MB

    def large_scoring(self, wildcards: Any) -> int:
        """Return 1 if the job needs gigabytes of memory, and otherwise 0."""
        return int(self.memory_mb(wildcards) > BASE_MEMORY_MB)

    def _stage(self, wildcards: Any) -> ScoresStage | None:
        run = self._to_make.get(wildcards.run)
        return run.stage if run and isinstance(run.stage, ScoresStage) else None


def _corenlp_url(evaluation: EvaluationSettings) -> str:
    return evaluation.corenlp_url or spice.CORENLP_URL


@cache
def _unreachable_once(url: str) -> str | None:
    """Return why the address does not answer. The answer is cached, since every row's job would ask."""
    return unreachable(url)


def _reads_images(metrics: list[str]) -> bool:
    return any(cls.needs_images for cls in metric_classes(metrics).values())


@cache
def uses_java(plan: Plan) -> bool:
    """Return whether this machine has Java. It is checked once for each plan."""
    return has_java()


def add_scores(plan: Plan, row: Row, seed: int) -> Path:
    """Add the run that scores a row's test captions to the plan, and return its folder."""
    captions, data = add_captions(plan, row, seed), data_of(plan)
    metrics = sorted(plan.settings.evaluation.metrics)
    reads_images = _reads_images(metrics)
    stage = ScoresStage(
        metrics=metrics,
        code=source_digests(metrics) or None,
        java=uses_java(plan),
        evaluation=plan.settings.evaluation,
        source=plan.settings.dataset,
        scenes=add_scenes(plan) if reads_images else None,
        root=dataset_root(plan),
        captions=captions,
        dataset=add_dataset(plan),
    )
    test_data = [image_digest(plan, row.recipe.features, "test"), *caption_digests(plan, "test")]
    if reads_images:
        test_data.append(data.images["test"])
        # With imported features, every other stage works without the image files.
        if data.missing and not plan.settings.dataset.skip_bad_images:
            plan.add_error(
                f"A metric in evaluation.metrics reads the images, but {len(data.missing):,} image files are "
                f"missing from {plan.settings.dataset.path}. Add them, or take that metric out."
            )
    return plan.add(stage, plan.runs[captions].name, parts={"dataset": test_data})
