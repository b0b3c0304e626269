"""Removing the files of `results/` that no longer match the config.

A stale result is deleted if `work/` still holds all that it was made from. Otherwise it is moved to
`results/earlier/`. A file without a record is the user's, and is left alone unless a job would overwrite it.
"""

import logging
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

from topicap.inference.model_folder import delete_unused_training_captions
from topicap.io.errors import InputError, some_of
from topicap.io.files import read_json_or_empty, write_json
from topicap.pipeline.cache import build_id, has_whole_files
from topicap.pipeline.config_history import paths_named_in
from topicap.pipeline.plan import Plan, Undecided
from topicap.pipeline.registry import STAGES, make_plan
from topicap.pipeline.results import add_result
from topicap.pipeline.results.result import RECORDS, Result, content_digests, dataset_identity, record_path
from topicap.pipeline.seen_pictures import add_missing_record
from topicap.pipeline.stages.captioner import CaptionerStage

log = logging.getLogger(__name__)
TEXT_FORMS = (".md", ".tex")


def clear_stale_results(plan: Plan, asked_for: Mapping[str, Result | None], to_make: Collection[str]) -> None:
    """Delete or set aside every result that was written from other runs than the config now asks for.

    `asked_for` holds the results that the command asks for, with None for those that wait for a sweep.
    `to_make` holds the folder names of the runs that are about to be made.
    """
    results_dir, work_dir = plan.settings.results_dir, plan.settings.work_dir
    dataset_record, dataset_now = results_dir / ".dataset.json", dataset_identity(plan)
    dataset_before = read_json_or_empty(dataset_record)
    stale = dict(_stale_records(plan, asked_for, to_make))
    # A config may read a file from among the results, such as a table of captions or a backbone's weights.
    inputs = paths_named_in(plan.settings.model_dump(mode="json"))
    removed, set_aside = [], []
    earlier = _new_folder_name(results_dir / "earlier", dataset_before.get("name", "unknown"))
    for name, record in stale.items():
        path = results_dir / name
        if name not in asked_for and any(named.is_relative_to(path.resolve()) for named in inputs):
            continue
        if path.exists():
            if dataset_before == dataset_now and _can_be_made_again(path, record, work_dir):
                _delete(path)
                removed.append(name)
            else:
                (earlier / name).parent.mkdir(parents=True, exist_ok=True)
                path.rename(earlier / name)
                add_missing_record(earlier / name, work_dir)  # so that `start_from` can check it
                set_aside.append(name)
            if path.parent != results_dir:
                with suppress(OSError):  # The folder is removed only if it is empty.
                    path.parent.rmdir()
        record_path(results_dir, name).unlink(missing_ok=True)
    delete_unused_training_captions(results_dir)
    write_json(dataset_record, dataset_now)
    if not_replaced := [name for name in removed if name not in asked_for]:
        log.info(
            f"Removed from {results_dir}, because they were out of date: {some_of(not_replaced)}. "
            "Name a result as a target to have it written again."
        )
    if set_aside:
        log.info(
            f"Moved to {earlier}, because they are from an earlier config or dataset: {some_of(set_aside)}."
        )


def _stale_records(
    plan: Plan, asked_for: Mapping[str, Result | None], to_make: Collection[str]
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the name and the record of each stale result."""
    folder = plan.settings.results_dir / RECORDS
    records: dict[str, dict[str, Any]] = {name: {} for name in asked_for}
    for path in sorted(folder.rglob("[!.]*.json")):
        records[path.relative_to(folder).as_posix().removesuffix(".json")] = read_json_or_empty(path)
    # A record without a format version is from a release that kept no records for .md and .tex files.
    for name, record in list(records.items()):
        if name.endswith(".csv") and record and "format" not in record:
            for form in TEXT_FORMS:
                records.setdefault(name.removesuffix(".csv") + form, {})

    # A plan of its own keeps the errors of results that nobody asked for out of the workflow's plan.
    other_plan = make_plan(plan.settings, errors=[])
    planned = dict(asked_for)
    for name, record in records.items():
        source = Path(name).with_suffix(".csv").as_posix() if name.endswith(TEXT_FORMS) else name
        if source not in planned:
            try:
                planned[source] = add_result(other_plan, source)
            except (InputError, Undecided):
                planned[source] = None
        result = planned[source]
        if not result or not result.matches(record) or any(run.name in to_make for run in result.needs):
            yield name, record


def _can_be_made_again(path: Path, record: dict[str, Any], work_dir: Path) -> bool:
    """Return whether a result is unedited, and the runs that it shows are still in `work/`."""
    if path.is_symlink():
        return False
    if "files" not in record:
        return bool(record) and _is_copy_of_nearest(path, work_dir)
    stages = STAGES
    for name, build in record["runs"].items():
        run = work_dir / name
        stage = stages.get(run.parent.name)
        if not stage or not has_whole_files(stage, run) or build_id(run) != build:
            return False
    return content_digests(path).items() <= record["files"].items()


def _is_copy_of_nearest(path: Path, work_dir: Path) -> bool:
    """Return whether a folder is an exported `nearest` baseline, and holds nothing that `work/` lacks.

    Such a folder contains the training captions, so it should not be left in `results/earlier/`.
    """
    if read_json_or_empty(path / "model.json").get("model", {}).get("decoder") != "nearest":
        return False
    run = work_dir / CaptionerStage.rule / read_json_or_empty(path / "row.json").get("run", "")
    sources = [run / "model", *work_dir.glob("backbone/*")]
    stored = {found for source in sources for found in content_digests(source).values()}
    return all(found in stored for name, found in content_digests(path).items() if name != "row.json")


def _delete(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink()


def _new_folder_name(parent: Path, dataset: str) -> Path:
    stem = f"{dataset}-{datetime.now():%Y%m%d-%H%M%S}"
    candidates = (parent / (f"{stem}-{number}" if number > 1 else stem) for number in count(1))
    return next(folder for folder in candidates if not folder.exists())
