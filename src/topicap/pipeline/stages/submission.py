"""Captioning every image of COCO's val2014 and test2014, and packing the captions for its test server."""

import os
import re
import shutil
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from topicap.data.names import coco_id, is_image
from topicap.features.settings import DETECTRON2, IMPORTED
from topicap.inference.journal import Journal
from topicap.io.errors import InputError, some_of
from topicap.io.files import atomic, write_json
from topicap.io.progress import progress_bar
from topicap.io.text import read_json
from topicap.pipeline.cache import build_id
from topicap.pipeline.export import Export
from topicap.pipeline.plan import Plan
from topicap.pipeline.stage import Input, Job, TorchStage, Unhashed
from topicap.pipeline.stages.detector_env import add_detector_env, python_errors
from topicap.runtime.user_code import PROJECT
from topicap.settings.rows import Row

SETS = {"val2014": 40_504, "test2014": 40_775}  # the number of images in each
ADDRESS = "http://images.cocodataset.org/zips/{}.zip"


class SubmissionStage(TorchStage):
    """Captions both sets as `topicap caption` would, and resumes after an interruption."""

    rule, version, files = "submission", 1, tuple(f"{name}.json" for name in SETS)
    cost = "submission"
    shows_settings = False
    evaluates = "captioner"

    beam: int
    search: dict[str, float]
    images: dict[str, str]  # the digest of each set's files
    folders: Unhashed[dict[str, Path]]
    python: Unhashed[Path | None] = None  # the Python that has detectron2, if the row needs it
    captioner: Input[Path]
    backbones: Input[tuple[Path, ...]]

    def preflight_errors(self, folder: Path) -> Iterator[str]:
        """Yield an error if the detector cannot run, or if a folder has the wrong number of images."""
        if self.python:
            yield from python_errors(self.python, self.compute.device)
        for name, image_folder in self.folders.items():
            count = len(_images(image_folder))
            if count not in (0, SETS[name]):  # Planning has already reported an empty folder.
                yield (
                    f"submission.{name}: {image_folder} holds {count:,} images, but a submission needs "
                    f"exactly the {SETS[name]:,} of {name}. {_download_hint(name)}"
                )

    def run(self, job: Job) -> None:
        from topicap.features.detector.environment import VARIABLE
        from topicap.inference.photo_captioner import PhotoCaptioner

        errors = list(self.preflight_errors(job.folder))  # The check before the first job can be turned off.
        if errors:
            raise InputError("\n".join(errors))
        if self.python:
            os.environ[VARIABLE] = str(self.python)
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
                            f"{found}. A submission needs a caption for every image, so replace this file."
                        )
                    journal.add(image, found.candidates)
                    bar.update()
            results = [{"image_id": coco_id(i.name), "caption": journal.get(i)[0].caption} for i in images]
            write_json(job.folder / f"{name}.json", results)
        shutil.rmtree(job.folder / "model")


def _images(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("[!.]*") if is_image(path.name))


def _download_hint(name: str) -> str:
    return f"Unpack {ADDRESS.format(name)} there, or name its folder in submission.{name}."


def add_submission(plan: Plan, row: Row) -> Path:
    """Add the run that captions both sets with the row's model to the plan, and return its folder."""
    if any(plan.settings.features[name].source == IMPORTED for name in row.features):
        raise InputError(f"{row.name} reads imported features, so it cannot caption COCO's test images.")
    export, root = Export.of(plan, row), plan.settings.dataset.path or Path("data/coco")
    folders = {name: getattr(plan.settings.submission, name) or root / name for name in SETS}
    digests = {}
    for name, folder in folders.items():
        hint = _download_hint(name)
        digests[name] = plan.content(f"submission.{name}", folder, hint)
        ids = {image.name: coco_id(image.name) for image in _images(folder)}
        if folder.exists() and not ids:
            plan.add_error(f"submission.{name}: {folder} holds no images. {hint}")
        counts = Counter(ids.values())
        misnamed = [file for file, image_id in ids.items() if image_id is None or counts[image_id] > 1]
        if misnamed:
            plan.add_error(
                f"submission.{name}: in {folder}, these file names have no COCO id, or a repeated one: "
                f"{some_of(misnamed)}."
            )
    uses_detector = any(plan.settings.features[name].source == DETECTRON2 for name in row.features)
    python, after = add_detector_env(plan) if uses_detector else (None, [])
    stage = SubmissionStage(
        python=python,
        beam=export.beam,
        search=export.search,
        images=digests,
        folders=folders,
        captioner=export.captioner,
        backbones=tuple(filter(None, export.backbones)),
        compute=plan.settings.compute,
    )
    return plan.add(stage, plan.runs[export.captioner].name, after=after)


def write_submission(path: Path, row: str, run: Path) -> None:
    """Write the archive that COCO's test server asks for: a results file for each set, with every image."""
    algorithm = re.sub(r"[^A-Za-z0-9]", "", row)  # The server splits the files' names at underscores.
    with atomic(path) as scratch, ZipFile(scratch, "w", ZIP_DEFLATED) as archive:
        for name, expected in SETS.items():
            count = len(read_json(run / f"{name}.json"))
            if count != expected:
                raise InputError(
                    f"{path} was not written: there are captions for {count:,} images of {name}, and a "
                    f"submission needs all {expected:,}. Unpack {ADDRESS.format(name)} and run again."
                )
            archive.write(run / f"{name}.json", f"captions_{name}_{algorithm}_results.json")
