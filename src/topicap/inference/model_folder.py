"""Writing a model folder: a model with everything that it needs to caption a photograph."""

from collections.abc import Iterable
from pathlib import Path

from topicap.io.errors import InputError
from topicap.io.files import link_or_copy
from topicap.io.integrity import is_whole
from topicap.io.records import write_record


def write_model_folder(folder: Path, model: Iterable[Path], backbone: Iterable[Path], **row: object) -> None:
    """Weights are linked. The small files are copied, so that editing one cannot reach its source."""
    for sources, target in ((model, folder), (backbone, folder / "backbone")):
        for source in sources:
            if not is_whole(source):
                raise InputError(f"{source} is missing or cut. Run the command again to make it anew.")
            target.mkdir(parents=True, exist_ok=True)
            if source.suffix == ".safetensors":
                link_or_copy(source, target / source.name)
            else:
                (target / source.name).write_bytes(source.read_bytes())
    write_record(folder, "row", **row)
