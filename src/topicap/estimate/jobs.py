"""Forecast each unfinished job. `COSTS` maps a stage's `cost` attribute to the function that estimates it."""

from collections.abc import Callable, Sequence
from itertools import chain
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from topicap.data.coco_download import ARCHIVES, DEFAULT_PATH, local_archive
from topicap.estimate import training
from topicap.estimate.extraction import time_extraction
from topicap.estimate.timing import Cost, Timer
from topicap.features.importers import sample_features
from topicap.io.digests import file_stats
from topicap.io.progress import progress_bar
from topicap.metrics.scoring import score_captions
from topicap.pipeline.cache import Run
from topicap.pipeline.plan import Plan
from topicap.pipeline.stage import Stage, TorchStage, TrainingStage
from topicap.pipeline.stages.backbone import BackboneStage
from topicap.pipeline.stages.caption_topics import CaptionTopicsStage
from topicap.pipeline.stages.detector_env import DetectorEnvStage
from topicap.pipeline.stages.download import DownloadStage
from topicap.pipeline.stages.image_topics import ImageTopicsStage
from topicap.pipeline.stages.imported import ImportedStage
from topicap.pipeline.stages.regions import RegionsStage
from topicap.pipeline.stages.scores import ScoresStage
from topicap.pipeline.stores import ExtractionStage
from topicap.topics.lda import TopicModel

NETWORK, DISK = 10e6, 100e6  # assumed speeds in bytes per second
DOWNLOADING, READING = f"at {NETWORK / 1e6:.0f} MB/s", f"reading at {DISK / 1e6:.0f} MB/s"
LDA_DOCUMENTS, SCORED_IMAGES = 2_000, 100  # the sizes of the samples that are timed
# CPU seconds for each image, from docs/scoring.md. Timing these two would need large downloads.
ASSUMED_METRIC_SECONDS = {"spice": 0.4, "siglip_score": 0.7}


class Estimate(NamedTuple):
    """The forecast for one job."""

    rule: str
    job: str
    device: str  # "gpu" or "cpu"
    hours: float
    gigabytes: float  # what the job leaves on disk
    note: str  # what was assumed instead of timed


class Forecast(NamedTuple):
    jobs: list[Estimate]
    hardware: str  # the device and the threads with which the steps were timed

    def hours(self, device: str) -> float:
        """Return the total hours of the jobs that run on "gpu" or on "cpu"."""
        return sum(job.hours for job in self.jobs if job.device == device)

    @property
    def gigabytes(self) -> float:
        return sum(job.gigabytes for job in self.jobs)


def forecast(plan: Plan, runs: Sequence[Run]) -> Forecast:
    """Estimate each run's job as if it had the machine to itself. No run is written to `work/`."""
    if not runs:
        return Forecast([], "")
    jobs = []
    with TemporaryDirectory() as scratch, progress_bar("timing", len(runs), "job") as bar:
        timer = Timer(plan, Path(scratch))
        for run in runs:
            cost = COSTS[run.stage.cost](timer, run.stage, run.folder)
            seconds = cost.seconds + timer.start_seconds(_slowest_import(run.stage))
            on_gpu = isinstance(run.stage, TorchStage) and timer.device.type != "cpu"
            device = "gpu" if on_gpu else "cpu"
            jobs.append(
                Estimate(run.stage.rule, run.name, device, seconds / 3600, cost.bytes / 1e9, cost.note)
            )
            bar.update()
    return Forecast(jobs, timer.hardware())


def _slowest_import(stage: Stage) -> str:
    """Return the module whose import takes most of the job's start-up time."""
    if isinstance(stage, TrainingStage | ExtractionStage | BackboneStage):
        return "torchvision"  # it imports torch's compiler, as an optimiser does
    return "torch" if isinstance(stage, TorchStage) else "topicap.pipeline.stages.dataset"


def _reading(timer: Timer, stage: Stage, folder: Path) -> Cost:
    """Estimate a job that makes one pass over the captions or the images' names."""
    return Cost(timer.reading_seconds)


def _download(timer: Timer, stage: DownloadStage, folder: Path) -> Cost:
    archives = [ARCHIVES[part] for part in stage.parts]
    to_fetch = sum(a.gigabytes for a in archives if not local_archive(DEFAULT_PATH, a).exists())
    size = 1e9 * sum(archive.gigabytes for archive in archives)
    return Cost(1e9 * to_fetch / NETWORK + size / DISK, size, DOWNLOADING)


def _detector_env(timer: Timer, stage: DetectorEnvStage, folder: Path) -> Cost:
    size = sum(stage.disk_bytes(folder, 0).values())
    return Cost(size / 2 / NETWORK, size, DOWNLOADING)  # its packages are about half as large


def _backbone(timer: Timer, stage: BackboneStage, folder: Path) -> Cost:
    runs = timer.plan.runs.values()
    store = next(
        run for run in runs if isinstance(run.stage, ExtractionStage) and run.stage.backbone == folder
    )
    size = time_extraction(timer, store.folder).weight_bytes
    return (
        Cost(size / NETWORK, size, DOWNLOADING) if stage.weights == "pretrained" else Cost(size / DISK, size)
    )


def _extraction(timer: Timer, stage: ExtractionStage, folder: Path) -> Cost:
    """Estimate the extraction of the images that the job has not stored yet."""
    each = time_extraction(timer, folder)
    shards = stage.shard[1] if isinstance(stage, RegionsStage) else 1
    size = each.features.regions.nbytes + each.features.pooled.nbytes
    stored = sum(path.stat().st_size for path in folder.glob("*.arrow")) / size
    images = max(0, sum(timer.counts.values()) / shards - stored)
    return Cost(images * each.seconds, images * size)


def _imported(timer: Timer, stage: ImportedStage, folder: Path) -> Cost:
    sample = sample_features(stage.path)
    image_bytes = mean(features.regions.nbytes + features.pooled.nbytes for features in sample)
    source_bytes = sum(size for _, size, _ in file_stats(stage.path))
    regions, width = mean(len(features.regions) for features in sample), len(sample[0].pooled)
    note = f"{regions:.0f} regions of width {width}, {READING}"
    return Cost(source_bytes / DISK, image_bytes * sum(timer.counts.values()), note)


def _topics(timer: Timer, stage: CaptionTopicsStage | ImageTopicsStage, folder: Path) -> Cost:
    """Estimate LDA from one pass over a sample. Writing the posteriors counts as one more pass."""
    if isinstance(stage, CaptionTopicsStage):
        sample, documents = timer.captions[:LDA_DOCUMENTS], timer.captions_in("train")
    else:
        sample, documents = [list(chain(*i.tokens)) for i in timer.images], timer.counts["train"]
    one_pass = stage.lda.model_copy(update={"passes": 1})
    seconds = timer.seconds(lambda: TopicModel(sample, stage.topics, one_pass, stage.seed))
    return Cost(seconds * documents / len(sample) * (stage.lda.passes + 1), 4 * documents * stage.topics)


def _scores(timer: Timer, stage: ScoresStage, folder: Path) -> Cost:
    """Estimate scoring as a fixed start-up time, which is mostly Java's, plus a time for each image."""
    references = [image.texts for image in timer.images[:SCORED_IMAGES]]
    assumed = [name for name in stage.metrics if name in ASSUMED_METRIC_SECONDS]
    metrics = set(stage.metrics) - set(assumed)

    def time_it() -> float:
        def seconds(names: set[str], images: int) -> float:
            some = references[:images]
            return timer.seconds(lambda: score_captions([texts[0] for texts in some], some, names))

        quick = metrics - {"meteor"}
        each = max(0, seconds(quick, len(references)) - seconds(quick, 2)) / len(references)
        return seconds(metrics, 2) + each * timer.counts["test"]

    assumed_seconds = timer.counts["test"] * sum(ASSUMED_METRIC_SECONDS[name] for name in assumed)
    note = ", ".join(f"{name} at {ASSUMED_METRIC_SECONDS[name]} s an image" for name in assumed)
    return Cost(timer.once(stage.rule, time_it) + assumed_seconds, note=note)


def _diagnostics(timer: Timer, stage: Stage, folder: Path) -> Cost:
    return Cost(timer.reading_seconds, note="without the model's pass over 1,000 images")


COSTS: dict[str, Callable[[Timer, Any, Path], Cost]] = {  # by `Stage.cost`
    "reading": _reading,
    "download": _download,
    "conda environment": _detector_env,
    "weights": _backbone,
    "extraction": _extraction,
    "import": _imported,
    "lda": _topics,
    "classifier": training.classifier,
    "retrieval": training.retrieval,
    "auto-encoder": training.auto_encoder,
    "reconstructions": training.reconstructions,
    "captioner": training.captioner,
    "decoding": training.captions,
    "submission": training.submission,
    "attention": training.attention,
    "diagnostics": _diagnostics,
    "scoring": _scores,
}
