"""Finding out which pictures a run or a model folder was trained on.

A model records them in its folder. If it has no such record, they are read from the dataset of its run. If
that fails too, the returned list contains `UNKNOWN`.
"""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from topicap.data import stored, trained_on
from topicap.data.pictures import remembered_signatures
from topicap.data.trained_on import UNKNOWN, Picture, read_trained_on, write_trained_on
from topicap.io.files import read_json_or_empty
from topicap.pipeline.cache import DIGESTS, SETTINGS, stored_inputs


def pictures_of_inputs(inputs: Mapping[str, Path], trains: bool) -> list[Picture]:
    """Return the pictures that a captioner with these inputs has learned from.

    The whole training split counts even for a model that trains on a share of it, because its vocabulary and
    its priors may come from all of it.
    """
    pictures = []
    if trains and not (inputs["dataset"] / stored.FILE).is_file():
        pictures.append(UNKNOWN)
    elif trains:
        pictures += [picture for _, picture in stored.read_pictures(inputs["dataset"], "train")]
    for name, run in inputs.items():
        if name == "start" or name.startswith("members."):
            pictures += _pictures_of_run(run)
    return pictures


def pictures_of_folder(folder: Path, work_dir: Path) -> list[Picture]:
    """Return the pictures that a model folder has learned from."""
    if (folder / trained_on.FILE).is_file():
        return _with_signatures(read_trained_on(folder), work_dir)
    runs = [folder.resolve().parent]
    name = Path(read_json_or_empty(folder / "row.json").get("run", "")).name
    if name:
        work_dirs = [work_dir, *(above / "work" for above in folder.resolve().parents)]
        runs += [work / "captioner" / name for work in work_dirs]
    for run in runs:
        if read_json_or_empty(run / SETTINGS).get("stage") == "captioner":
            return _with_signatures(_pictures_of_run(run), work_dir)
    return [UNKNOWN]


def add_missing_record(folder: Path, work_dir: Path) -> None:
    """Give a model folder the record of its training pictures, if it has none and they can be found."""
    if not (folder / "model.json").is_file() or (folder / trained_on.FILE).exists():
        return
    pictures = pictures_of_folder(folder, work_dir)
    if pictures != [UNKNOWN]:
        with suppress(OSError):  # for a read-only folder, the pictures are looked up each time
            write_trained_on(folder, pictures)


def _pictures_of_run(run: Path) -> list[Picture]:
    """Return the pictures that a run in work/captioner/ has learned from."""
    if (run / "model" / trained_on.FILE).is_file():
        return read_trained_on(run / "model")
    record = read_json_or_empty(run / SETTINGS)
    if not record:
        return [UNKNOWN]
    settings, work_dir = record["settings"], run.parents[1]
    trains = bool((settings.get("scst") or settings["xe"])["epochs"])
    pictures = pictures_of_inputs(stored_inputs(run), trains)
    start = record["context"].get("start_folder")
    if start:
        folder = work_dir.parent / start
        if (
            read_json_or_empty(folder / "row.json").get("run") == run.name
        ):  # this run's export overwrote that folder
            pictures.append(UNKNOWN)
        else:
            pictures += pictures_of_folder(folder, work_dir)
    return _with_signatures(pictures, work_dir)


def _with_signatures(pictures: list[Picture], work_dir: Path) -> list[Picture]:
    """Fill in the signatures that a record lacks, from the files that this project has opened."""
    if not any(picture.key and not picture.signature for picture in pictures):
        return pictures
    known = remembered_signatures(work_dir / DIGESTS)
    return [
        picture._replace(signature=picture.signature or known.get(picture.key, "")) for picture in pictures
    ]
