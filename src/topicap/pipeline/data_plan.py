"""The artefacts that hold a config's data: its dataset and vocabulary."""

from dataclasses import asdict
from functools import cached_property
from itertools import count
from pathlib import Path

from topicap.data import coco_download
from topicap.data.dataset import Split
from topicap.data.fingerprint import Fingerprint, fingerprint
from topicap.data.read import locate
from topicap.io.digests import path_digest
from topicap.io.errors import InputError
from topicap.metrics.tools import has_java
from topicap.pipeline.artefact import Artefact
from topicap.pipeline.config.schema import Settings

DIGESTS = "digests"


class DataPlan:
    def __init__(self, settings: Settings, faults: list[str] | None = None) -> None:
        self.settings, self.faults = settings, faults
        self.memory = settings.work_dir / DIGESTS
        self.compute = {"compute": settings.compute}  # the context of every job that uses torch

    @cached_property
    def java(self) -> bool:
        return has_java()

    @cached_property
    def scenes(self) -> Artefact:
        dataset = self.settings.dataset
        return Artefact("scenes", "synthetic", {"counts": dataset.scenes, "seed": dataset.seed})

    def fault(self, message: str) -> None:
        """Stop, or where faults are gathered to be shown together, note it and let planning go on."""
        if self.faults is None:
            raise InputError(message)
        if message not in self.faults:
            self.faults.append(message)

    @cached_property
    def download(self) -> Artefact | None:
        if not (parts := coco_download.lacking(self.settings.dataset)):
            return None
        context = {"dataset": self.settings.dataset}
        turns = (Artefact("download", "coco", {"parts": parts, "turn": n}, context=context) for n in count())
        return next(
            turn for turn in turns if not turn.is_finished(self.settings.work_dir)
        )  # else since deleted

    @cached_property
    def data(self) -> Fingerprint:
        dataset = self.settings.dataset
        if not dataset.path:
            return Fingerprint.standing_for("synthetic", self.scenes.hash, dataset.scenes.model_dump())
        if self.download:
            return coco_download.promised()
        try:
            root = locate(dataset.path, dataset.splits)
            return coco_download.under_promised_names(
                root, fingerprint(dataset.path, root, dataset, self.memory)
            )
        except InputError as error:
            self.fault(str(error))
            return Fingerprint.standing_for("unread", "", {})

    @cached_property
    def dataset(self) -> Artefact:
        content = {key: value for key, value in asdict(self.data).items() if key != "missing"}
        inputs = {} if self.settings.dataset.path else {"scenes": self.scenes}
        after, context = (
            {"download": self.download} if self.download else {},
            {"dataset": self.settings.dataset},
        )
        return Artefact("dataset", self.data.name, content, inputs, context=context, after=after)

    def texts(self, *splits: Split) -> list[str]:
        """The digests of these splits' captions."""
        return [self.data.captions[split] for split in splits]

    def subset(self, share: float) -> dict[str, dict[str, float]]:
        """The setting that restricts a stage to a share of the training images."""
        return {} if share == 1 else {"subset": {"share": share, "seed": self.settings.dataset.seed}}

    def content(self, key: str, path: Path, hint: str = "") -> str:
        """The digest of a file or folder that the config names under `key`."""
        if not path.exists():
            self.fault(f"{key}: there is no file or folder {path}. {hint}".strip())
            return ""
        return path_digest(path, self.memory)

    @cached_property
    def vocabulary(self) -> Artefact:
        return Artefact(
            "vocabulary",
            self.data.name,
            {"min_count": self.settings.text.min_count},
            inputs={"dataset": self.dataset},
            parts={"dataset": self.data.captions["train"]},
        )
