"""The cost of each kind of job."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from topicap.data.coco_download import ARCHIVES, DEFAULT_PATH, local_archive
from topicap.estimate import training
from topicap.estimate.extraction import rehearse_store
from topicap.estimate.rehearsal import Cost, Rehearsal
from topicap.io.digests import walk
from topicap.metrics.scoring import score_captions
from topicap.pipeline.cache import Run
from topicap.pipeline.extraction import ExtractionStage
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
from topicap.topics.lda import TopicModel

NETWORK, DISK = 10e6, 100e6  # bytes a second; they are assumed, and the notes say so
DOWNLOADING, READING = f"at {NETWORK / 1e6:.0f} MB/s", f"reading at {DISK / 1e6:.0f} MB/s"
LDA_DOCUMENTS, SCORED_IMAGES = 2_000, 100


class Estimate(NamedTuple):
    rule: str
    job: str
    hours: float
    gigabytes: float  # that it leaves on disk
    note: str


def estimates(plan: Plan, runs: Sequence[Run]) -> Iterator[Estimate]:
    """For each of these runs, if its job has the machine to itself. Nothing is written to `work/`."""
    with TemporaryDirectory() as scratch:
        rehearsal = Rehearsal(plan, Path(scratch))
        for run in runs:
            cost = COSTS.get(run.stage.rule, _reading)(rehearsal, run.stage, run.folder)
            seconds = cost.seconds + rehearsal.start_seconds(_slowest_import(run.stage))
            yield Estimate(run.stage.rule, run.name, seconds / 3600, cost.bytes / 1e9, cost.note)


def _slowest_import(stage: Stage) -> str:
    if isinstance(stage, TrainingStage | ExtractionStage | BackboneStage):
        return "torchvision"  # it imports torch's compiler, as an optimiser does
    return "torch" if isinstance(stage, TorchStage) else "topicap.pipeline.stages.dataset"


def _reading(rehearsal: Rehearsal, stage: Stage, folder: Path) -> Cost:
    """The jobs that make one pass over the captions or over the names of the images."""
    return Cost(rehearsal.reading_seconds)


def _download(rehearsal: Rehearsal, stage: DownloadStage, folder: Path) -> Cost:
    archives = [ARCHIVES[part] for part in stage.parts]
    to_fetch = sum(a.gigabytes for a in archives if not local_archive(DEFAULT_PATH, a).exists())
    size = 1e9 * sum(archive.gigabytes for archive in archives)
    return Cost(1e9 * to_fetch / NETWORK + size / DISK, size, DOWNLOADING)


def _detector_env(rehearsal: Rehearsal, stage: DetectorEnvStage, folder: Path) -> Cost:
    size = sum(stage.disk_bytes(folder, 0).values())
    return Cost(size / 2 / NETWORK, size, DOWNLOADING)  # its packages are about half as large


def _backbone(rehearsal: Rehearsal, stage: BackboneStage, folder: Path) -> Cost:
    runs = rehearsal.plan.runs.values()
    store = next(
        run for run in runs if isinstance(run.stage, ExtractionStage) and run.stage.backbone == folder
    )
    size = rehearse_store(rehearsal, store.folder).weight_bytes
    return (
        Cost(size / NETWORK, size, DOWNLOADING) if stage.weights == "pretrained" else Cost(size / DISK, size)
    )


def _extraction(rehearsal: Rehearsal, stage: ExtractionStage, folder: Path) -> Cost:
    """Less the images that the job has stored already."""
    each, shards = rehearse_store(rehearsal, folder), stage.shard[1] if isinstance(stage, RegionsStage) else 1
    size = each.features.regions.nbytes + each.features.pooled.nbytes
    stored = sum(path.stat().st_size for path in folder.glob("*.arrow")) / size
    images = max(0, sum(rehearsal.counts.values()) / shards - stored)
    return Cost(images * each.seconds, images * size)


def _imported(rehearsal: Rehearsal, stage: ImportedStage, folder: Path) -> Cost:
    size = rehearse_store(rehearsal, folder).features.regions.nbytes * sum(rehearsal.counts.values())
    return Cost(sum(size for _, size, _ in walk(stage.path)) / DISK, size, f"36 regions, {READING}")


def _topics(rehearsal: Rehearsal, stage: CaptionTopicsStage | ImageTopicsStage, folder: Path) -> Cost:
    """Each pass infers every document's topics, and so does writing the posteriors."""
    if isinstance(stage, CaptionTopicsStage):
        sample, documents = rehearsal.captions[:LDA_DOCUMENTS], rehearsal.captions_in("train")
    else:
        sample, documents = [list(chain(*i.tokens)) for i in rehearsal.images], rehearsal.counts["train"]
    one_pass = stage.lda.model_copy(update={"passes": 1})
    seconds = rehearsal.seconds(lambda: TopicModel(sample, stage.topics, one_pass, stage.seed))
    return Cost(seconds * documents / len(sample) * (stage.lda.passes + 1), 4 * documents * stage.topics)


def _scores(rehearsal: Rehearsal, stage: ScoresStage, folder: Path) -> Cost:
    """Java's metrics spend their time on loading their tables, and the others on each image."""
    references = [image.texts for image in rehearsal.images[:SCORED_IMAGES]]
    metrics = set(stage.metrics)

    def time_it() -> float:
        def seconds(names: set[str], images: int) -> float:
            some = references[:images]
            return rehearsal.seconds(lambda: score_captions([texts[0] for texts in some], some, names))

        quick = metrics - {"meteor", "spice"}
        each = max(0, seconds(quick, len(references)) - seconds(quick, 2)) / len(references)
        return seconds(metrics - {"spice"}, 2) + each * rehearsal.counts["test"]

    return Cost(rehearsal.once(stage.rule, time_it), note="without SPICE" * ("spice" in metrics))


COSTS: dict[str, Callable[[Rehearsal, Any, Path], Cost]] = {
    "download": _download,
    "detector_env": _detector_env,
    "backbone": _backbone,
    "features": _extraction,
    "regions": _extraction,
    "imported": _imported,
    "caption_topics": _topics,
    "image_topics": _topics,
    "classifier": training.classifier,
    "retrieval": training.retrieval,
    "sae": training.auto_encoder,
    "reconstructions": training.reconstructions,
    "captioner": training.captioner,
    "captions": training.captions,
    "validation": training.captions,
    "submission": training.submission,
    "scores": _scores,
}
