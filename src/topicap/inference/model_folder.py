"""A model folder: a model with everything that it needs to caption a photograph."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from topicap.io.digests import content_digest
from topicap.io.errors import InputError
from topicap.io.files import give_usual_mode, link_or_copy
from topicap.io.integrity import is_whole
from topicap.io.records import write_record


def backbone_folder(folder: Path, number: int) -> Path:
    """`backbone`, and for an ensemble's other features `backbone2` and so on."""
    return folder / f"backbone{number + 1 if number else ''}"


def write_model_folder(
    folder: Path, model: Iterable[Path], backbones: Iterable[Iterable[Path]], **row: object
) -> None:
    """Weights are linked. The small files are copied, so that editing one cannot reach its source."""
    digests = {}
    for sources, target in [
        (model, folder),
        *((files, backbone_folder(folder, n)) for n, files in enumerate(backbones)),
    ]:
        for source in sources:
            if not is_whole(source):
                raise InputError(f"{source} is missing or cut. Run the command again to make it anew.")
            target.mkdir(parents=True, exist_ok=True)
            if source.suffix == ".safetensors":
                link_or_copy(source, weights := target / source.name)
                give_usual_mode(weights)
                digests[weights.relative_to(folder).as_posix()] = content_digest(weights)
            else:
                (target / source.name).write_bytes(source.read_bytes())
    write_record(folder, "row", **row, weights=digests)


def check_weights(folder: Path, row: Mapping[str, Any]) -> None:
    """A copy that broke off can leave a file of the right size. Older folders have no digests."""
    for name, expected in row.get("weights", {}).items():
        if not (folder / name).is_file() or content_digest(folder / name) != expected:
            raise InputError(f"{folder / name} is missing or damaged. Copy the model's folder again.")
