"""Checking, before any job, that a row can start from the model that its `start_from` names."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import compress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from topicap.data.pictures import with_signatures
from topicap.data.read import read_dataset
from topicap.data.stored import read_pictures
from topicap.data.trained_on import Picture, among, pictures_of
from topicap.io.digests import content_digest, digest, file_digests
from topicap.io.errors import InputError, some_of
from topicap.io.files import read_json_or_empty, write_json
from topicap.io.shared_paths import shorten_path
from topicap.pipeline.plan import Plan
from topicap.pipeline.seen_pictures import pictures_of_folder
from topicap.pipeline.stages.dataset import data_of
from topicap.pipeline.stages.download import add_download
from topicap.runtime.user_code import STARTING_MODEL, user_errors
from topicap.settings.rows import Row

FILES = ("model.json", "vocabulary.json", "weights.safetensors")
# Models saved by topicap 0.1 lack these keys of `model`, and were trained with their default values.
ADDED_KEYS = ("layers", "adapt_prompt")
# These keys of `model` may differ from the starting model's, because no weight depends on them.
FREE_KEYS = ("dropout", "region_dropout", "prompt")


def check_start(plan: Plan, row: Row) -> None:
    """Report an error to the plan if the row cannot start from its `start_from`."""
    error = _start_error(plan, row)
    if error:
        plan.add_error(f"{row.name} cannot start from {row.recipe.start_from}: {error}")


def _start_error(plan: Plan, row: Row) -> str:
    """Return why the row cannot start from its `start_from`, or "" if it can."""
    features, results = plan.settings.features, plan.settings.results_dir.resolve()
    if isinstance(row.start, Row):
        is_ensemble, backbone = bool(row.start.members), features[row.start.recipe.features].backbone
        theirs: dict[str, Any] = row.start.recipe.architecture.model_dump()
    else:
        assert row.start
        stored = read_json_or_empty(row.start / FILES[0])
        if "features" not in stored or not all((row.start / name).is_file() for name in FILES):
            return f"it is neither a row nor a model folder, which holds {', '.join(FILES)}."
        folder = row.start.resolve()
        if folder.is_relative_to(results / "models"):
            return f"this run may replace or move {folder}. Name the row, or copy the folder elsewhere first."
        is_ensemble, backbone = "members" in stored, stored["features"]["backbone"]
        theirs = stored.get("model", {})
    if is_ensemble:
        return "it is an ensemble. Start from one of its members."
    own = features[row.recipe.features].backbone
    if shorten_path(backbone) != shorten_path(own):  # an exported model has only a local backbone's name
        return f"it reads features from {backbone}, and this row from {own}. Give both the same backbone."
    ours = row.recipe.architecture.model_dump()
    fields = type(row.recipe.architecture).model_fields
    theirs = {key: field.default for key, field in fields.items() if key in ADDED_KEYS} | theirs
    keys = [key for key in ours if key not in FREE_KEYS and theirs.get(key, ours[key]) != ours[key]]
    if keys:
        wanted = ", ".join(f"{key}: {theirs[key]}" for key in keys)
        return f"the two models have different architectures. Give this row `model: {{{wanted}}}`."
    if isinstance(row.start, Row):
        return ""
    code = row.recipe.architecture.code
    error = _edited_class_error(row.start, code) if stored.get("code", {}) != code else ""
    return error or _held_out_error(plan, row.start)


def _edited_class_error(folder: Path, classes: dict[str, str]) -> str:
    """Return why the model no longer loads with the user's edited classes, or "" if it still does."""
    from topicap.inference.captioner import Captioner

    try:
        with user_errors():
            Captioner.load(folder, code=STARTING_MODEL)
    except (InputError, ValidationError) as error:
        return (
            f"the source of {' or '.join(classes)} has changed since that model was trained, and no longer "
            f"fits it. Restore the earlier source, or remove `start_from`. {' '.join(str(error).split())}"
        )
    return ""


@cache
def _held_out_error(plan: Plan, folder: Path) -> str:
    """Explain why the dataset cannot score a model that starts from `folder`, or return "" if it can.

    Data that is still to be generated or downloaded is checked by the job, with `check_stored_split`.
    """
    settings, data = plan.settings.dataset, data_of(plan)
    if not settings.path or not data.counts or add_download(plan):
        return ""
    seen = pictures_of_folder(folder, plan.settings.work_dir)
    inputs = [seen, data.name, data.images, data.files, settings.near_copies]
    remembered = plan.digests / f"seen-{digest(inputs)}.json"
    known = read_json_or_empty(remembered)
    if "files" not in known:
        dataset = read_dataset(settings.path, **settings.reading, memory=plan.digests)
        held_out = replace(
            dataset,
            images=tuple(image for image in dataset.images if image.split != "train" and image.captions),
            missing=tuple(image for image in dataset.missing if image.split != "train" and image.captions),
        )
        pictures = pictures_of(with_signatures(held_out, plan.digests, settings.near_copies), plan.digests)
        files = [image.file for image in (*held_out.images, *held_out.missing)]
        known = {"files": list(compress(files, among(list(pictures.values()), seen)))}
        write_json(remembered, known)
    return _explain_overlap(folder, known["files"]) if known["files"] else ""


def check_stored_split(dataset: Path, folder: Path, seen: Sequence[Picture]) -> None:
    """Raise an error if a picture that the model in `folder` has `seen` is a validation or test image."""
    held_out = [*read_pictures(dataset, "val"), *read_pictures(dataset, "test")]
    were_seen = among([picture for _, picture in held_out], seen)
    files = [file for file, _ in compress(held_out, were_seen)]
    if files:
        raise InputError(f"Training cannot start from {folder}: {_explain_overlap(folder, files)}")


def _explain_overlap(folder: Path, files: Sequence[str]) -> str:
    return (
        f"it was trained on {len(files):,} of the validation and test images ({some_of(files, 3)}), so its "
        f"scores would be too high. To move them to the training split, set "
        f"`dataset: {{keep_in_training: [{folder}]}}`."
    )


def start_digest(plan: Plan, folder: Path) -> str:
    """Return a digest of the model in a `start_from` folder, for the hash of the run that starts from it."""
    present = [name for name in FILES if (folder / name).is_file()]
    return digest(file_digests(folder, present, plan.digests))


def check_unchanged(folder: Path, expected: str) -> None:
    """Raise an error if the model in `folder` no longer has the digest that it was planned with."""
    if digest([content_digest(folder / name) for name in FILES if (folder / name).is_file()]) != expected:
        raise InputError(f"{folder} has changed since the workflow started. Run the command again.")
