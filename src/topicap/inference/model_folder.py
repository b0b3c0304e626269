"""The layout of a folder in `results/models/`, which holds all that a model needs to caption a photograph.

model.json, weights.safetensors, vocabulary.json   the captioner
row.json            the row's name and search settings, and digests of the weights
backbone/           the network that makes the features; absent for imported features
topics.json         the most likely words of each topic, for a model that has topics
order_embeddings/   for a guided model, the encoders that rank captions
adapter/            for a pretrained model, a copy of its adapters for `peft`; topicap does not read it

A model may also reuse its training captions. People pass model folders around, so those captions are kept
outside, in `results/training_captions/`. row.json has the digest of their file.
"""

import logging
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from topicap.io.digests import content_digest
from topicap.io.errors import InputError
from topicap.io.files import (
    is_complete,
    link_or_copy,
    read_json_or_empty,
    set_default_permissions,
    write_record,
)

log = logging.getLogger(__name__)
TOPICS, ORDER_EMBEDDINGS = "topics", "order_embeddings"
RANKING_WEIGHTS = "ranking_weights"  # the key of row.json for the weights that do not affect captions
SIMILAR_CAPTIONS = "similar_captions.safetensors"  # in a run's model/, if the model reuses training captions
TRAINING_CAPTIONS = "training_captions"  # the folder of results/ for that file, and its key in row.json


def backbone_folder(folder: Path, number: int) -> Path:
    """Return `backbone/` for number 0, and `backbone2/` and so on for an ensemble's other backbones."""
    return folder / (f"backbone{number + 1}" if number else "backbone")


def write_model_folder(
    folder: Path,
    model: Iterable[Path],
    backbones: Iterable[Iterable[Path]],
    order_embeddings: Iterable[Path] = (),
    **row: object,
) -> None:
    """Gather the given files into a model folder, and write `row` to row.json with the weights' digests."""
    files = {source.name: source for source in model}
    if captions := files.pop(SIMILAR_CAPTIONS, None):
        row[TRAINING_CAPTIONS] = content_digest(captions)
        kept = folder.absolute().parents[1] / TRAINING_CAPTIONS / _captions_file_name(row)
        link_or_copy(captions, kept)
        set_default_permissions(kept)
    digests = _gather(files.values(), folder, folder)
    for number, backbone in enumerate(backbones):
        digests |= _gather(backbone, backbone_folder(folder, number), folder)
    ranking_digests = _gather(order_embeddings, folder / ORDER_EMBEDDINGS, folder)
    if ranking_digests:
        row[RANKING_WEIGHTS] = ranking_digests
    write_record(folder, "row", **row, weights=digests)


def find_training_captions(folder: Path, row: Mapping[str, Any]) -> Path | None:
    """Return the file of the training captions that the model reuses, from its own folder or its project.

    If the model reuses some and they are in neither place, this logs a warning.
    """
    if TRAINING_CAPTIONS not in row:
        return None
    name = _captions_file_name(row)
    for path in (folder / name, *(above / TRAINING_CAPTIONS / name for above in folder.resolve().parents)):
        if path.is_file():
            if content_digest(path) != row[TRAINING_CAPTIONS]:
                raise InputError(f"{path} is damaged. Copy it again, or delete it to caption without it.")
            return path
    log.warning(
        f"{folder} runs without the training captions that it reuses in its project, so its captions may be "
        f"worse. To use them, copy results/{TRAINING_CAPTIONS}/{name} from that project into this folder."
    )
    return None


def training_captions_of(folder: Path) -> list[str]:
    """Return the names of the files in `results/training_captions/` that a model reads: one or none."""
    row = read_json_or_empty(folder / "row.json") if folder.is_dir() else {}
    return [_captions_file_name(row)] if TRAINING_CAPTIONS in row else []


def delete_unused_training_captions(results_dir: Path) -> None:
    """Delete the files of `results/training_captions/` that no model below `results/` reads any more."""
    if files := list((results_dir / TRAINING_CAPTIONS).glob("captions-*.safetensors")):
        used = {name for row in results_dir.rglob("row.json") for name in training_captions_of(row.parent)}
        for file in files:
            if file.name not in used:
                file.unlink()


def _captions_file_name(row: Mapping[str, Any]) -> str:
    return f"captions-{row[TRAINING_CAPTIONS][:12]}.safetensors"


def _gather(sources: Iterable[Path], target: Path, root: Path) -> dict[str, str]:
    """Put the files in `target`, and return the digest of each file of weights by its path below `root`.

    Weights are hard-linked. The small files are copied, so that editing one cannot change its source.
    """
    digests = {}
    for source in sources:
        if not is_complete(source):
            raise InputError(f"{source} is missing or truncated. Run the command again to rebuild it.")
        target.mkdir(parents=True, exist_ok=True)
        copy = target / source.name
        if source.suffix == ".safetensors":
            link_or_copy(source, copy)
            set_default_permissions(copy)
            digests[copy.relative_to(root).as_posix()] = content_digest(copy)
        else:
            copy.write_bytes(source.read_bytes())
    return digests


def check_weights(folder: Path, row: Mapping[str, Any]) -> None:
    """Compare the weights with the digests in row.json, if it has any.

    Sizes would not be enough, because an interrupted copy can leave a file of the right size.
    """
    for name, expected in (row.get("weights", {}) | row.get(RANKING_WEIGHTS, {})).items():
        if not (folder / name).is_file() or content_digest(folder / name) != expected:
            raise InputError(f"{folder / name} is missing or damaged. Copy the model's folder again.")
