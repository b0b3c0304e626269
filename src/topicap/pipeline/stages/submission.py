"""Captioning every image of COCO's val2014 and test2014, for its evaluation server."""

import os
import shutil
from collections import Counter
from pathlib import Path

from topicap.data.names import coco_id, is_image
from topicap.features.settings import IMPORTED
from topicap.inference.journal import Journal
from topicap.io.errors import InputError, some_of
from topicap.io.files import write_json
from topicap.io.progress import progress_bar
from topicap.pipeline.cache import build_id, read_stage
from topicap.pipeline.export import Export
from topicap.pipeline.plan import Plan
from topicap.pipeline.stage import Input, Job, TorchStage, Unhashed
from topicap.pipeline.stages.backbone import BackboneStage
from topicap.runtime.user_code import PROJECT
from topicap.settings.rows import Row

SETS = ("val2014", "test2014")
ADDRESS = "http://images.cocodataset.org/zips/{}.zip"


class SubmissionStage(TorchStage):
    rule, version, files = "submission", 1, tuple(f"{name}.json" for name in SETS)
    cost = "submission"
    shows_settings = False
    evaluates = "captioner"

    beam: int
    search: dict[str, float]
    images: dict[str, str]  # the digest of each set's files
    folders: Unhashed[dict[str, Path]]
    captioner: Input[Path]
    backbones: Input[tuple[Path, ...]]

    def run(self, job: Job) -> None:
        """It captions as `topicap caption` does, with a model folder of its own."""
        from topicap.features.detector.environment import VARIABLE
        from topicap.inference.photo_captioner import PhotoCaptioner

        for python in filter(None, (read_stage(BackboneStage, run).python for run in self.backbones)):
            os.environ[VARIABLE] = str(python)
        Export("", self.beam, self.search, self.captioner, self.backbones).write(job.folder / "model")
        model = PhotoCaptioner.open(job.folder / "model", self.set_up_device(job), PROJECT)
        journal = Journal(job.folder / ".journal", build_id(self.captioner))
        for name, folder in self.folders.items():
            images = _images(folder)
            todo = [image for image in images if not journal.get(image)]
            with progress_bar(name, len(images), "image", len(images) - len(todo)) as bar:
                for image, found in zip(todo, model.each(todo, None), strict=True):
                    if isinstance(found, InputError):
                        raise InputError(
                            f"{found}. The server wants a caption for every image, so replace it."
                        )
                    journal.add(image, found.candidates)
                    bar.update()
            results = [{"image_id": coco_id(i.name), "caption": journal.get(i)[0].caption} for i in images]
            write_json(job.folder / f"{name}.json", results)
        shutil.rmtree(job.folder / "model")


def _images(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("[!.]*") if is_image(path.name))


def add_submission(plan: Plan, row: Row) -> Path:
    if any(plan.settings.features[name].source == IMPORTED for name in row.features):
        raise InputError(f"{row.name} reads imported features, so it cannot caption COCO's test images.")
    export, root = Export.of(plan, row), plan.settings.dataset.path or Path("data/coco")
    folders = {name: getattr(plan.settings.submission, name) or root / name for name in SETS}
    digests = {}
    for name, folder in folders.items():
        hint = f"Unpack {ADDRESS.format(name)} there, or name its folder in submission.{name}."
        digests[name] = plan.content(f"submission.{name}", folder, hint)
        ids = Counter(coco_id(image.name) for image in _images(folder))
        if folder.exists() and not ids:
            plan.fault(f"submission.{name}: {folder} holds no images. {hint}")
        if odd := [i.name for i in _images(folder) if coco_id(i.name) is None or ids[coco_id(i.name)] > 1]:
            plan.fault(
                f"submission.{name}: in {folder}, these names give no COCO id of their own: {some_of(odd)}."
            )
    stage = SubmissionStage(
        beam=export.beam,
        search=export.search,
        images=digests,
        folders=folders,
        captioner=export.captioner,
        backbones=tuple(filter(None, export.backbones)),
        compute=plan.settings.compute,
    )
    return plan.add(stage, plan.runs[export.captioner].name)
