"""Which pictures a run or a model folder was trained on, and the check that none of them is held out.

A model stores them in its folder. For a model without that record they are read from its run's dataset.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import compress
from pathlib import Path

from topicap.data import stored, trained_on
from topicap.data.pictures import with_signatures
from topicap.data.read import read_dataset
from topicap.data.trained_on import Picture, among, pictures_of, read_trained_on
from topicap.io.digests import digest, recall
from topicap.io.errors import InputError, some_of
from topicap.io.files import write_json
from topicap.pipeline.cache import SETTINGS, stored_inputs
from topicap.pipeline.plan import Plan
from topicap.pipeline.stages.dataset import data_of
from topicap.pipeline.stages.download import add_download


def pictures_of_inputs(inputs: Mapping[str, Path], trains: bool) -> list[Picture]:
    """Return the pictures that a captioner with these inputs has learned from.

    The whole training split counts even for a model that trains on a share of it, because its vocabulary and
    its priors may come from all of it.
    """
    pictures = [picture for _, picture in stored.read_pictures(inputs["dataset"], "train")] if trains else []
    for name, run in inputs.items():
        if name == "start" or name.startswith("members."):
            pictures += pictures_of_run(run) or []
    return pictures


def pictures_of_run(run: Path) -> list[Picture] | None:
    """Return the pictures that a finished captioner run has learned from, or None if they are not known."""
    if (run / "model" / trained_on.FILE).is_file():
        return read_trained_on(run / "model")
    inputs, settings = stored_inputs(run), recall(run / SETTINGS).get("settings", {})
    if "dataset" not in inputs or not (inputs["dataset"] / stored.FILE).is_file():
        return None
    return pictures_of_inputs(inputs, trains=bool((settings.get("scst") or settings["xe"])["epochs"]))


def pictures_of_folder(folder: Path, work_dir: Path) -> list[Picture] | None:
    """Return the pictures that a model folder has learned from, or None if they are not known."""
    if (folder / trained_on.FILE).is_file():
        return read_trained_on(folder)
    runs = [folder.resolve().parent]
    if name := Path(recall(folder / "row.json").get("run", "")).name:
        its_project = folder.resolve().parent.parent.parent  # if it lies in results/models/
        runs += [work / "captioner" / name for work in (work_dir, its_project / "work")]
    for run in runs:
        if recall(run / SETTINGS).get("stage") == "captioner":
            return pictures_of_run(run)
    return None


@cache
def held_out_fault(plan: Plan, folder: Path) -> str:
    """Explain why the dataset cannot score a model that starts from `folder`, or return "" if it can.

    Data that is still to be generated or downloaded is checked by the job, with `check_stored_split`.
    """
    settings, data = plan.settings.dataset, data_of(plan)
    if not settings.path or not data.counts or add_download(plan):
        return ""
    if not (seen := pictures_of_folder(folder, plan.settings.work_dir)):
        return ""
    remembered = plan.digests / f"seen-{digest([seen, data.name, data.images, data.files])}.json"
    if "files" not in (known := recall(remembered)):
        dataset = read_dataset(settings.path, **settings.reading, memory=plan.digests)
        held_out = replace(
            dataset,
            images=tuple(image for image in dataset.images if image.split != "train" and image.captions),
            missing=tuple(image for image in dataset.missing if image.split != "train" and image.captions),
        )
        pictures = pictures_of(with_signatures(held_out, plan.digests), plan.digests)
        files = [image.file for image in (*held_out.images, *held_out.missing)]
        known = {"files": list(compress(files, among(list(pictures.values()), seen)))}
        write_json(remembered, known)
    return _explain(folder, known["files"]) if known["files"] else ""


def check_stored_split(dataset: Path, folder: Path, seen: Sequence[Picture]) -> None:
    """Stop if the stored dataset holds out any picture that the model in `folder` has `seen`."""
    held_out = [*stored.read_pictures(dataset, "val"), *stored.read_pictures(dataset, "test")]
    were_seen = among([picture for _, picture in held_out], seen)
    if files := [file for file, _ in compress(held_out, were_seen)]:
        raise InputError(f"Training cannot start from {folder}: {_explain(folder, files)}")


def _explain(folder: Path, files: Sequence[str]) -> str:
    return (
        f"it was trained on {len(files):,} of the validation and test images ({some_of(files, 3)}), so its "
        f"scores would be too high. To move them to the training split, set "
        f"`dataset: {{keep_in_training: [{folder}]}}`. Or use the split that it was trained with."
    )
