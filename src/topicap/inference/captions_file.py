"""Writing and reading a model's captions of one split, in COCO's results format."""

from collections.abc import Mapping
from pathlib import Path

from topicap.io.files import is_complete, write_json
from topicap.io.text import read_json

FILE, VALIDATION = "test_captions.json", "val_captions.json"


def write_captions(folder: Path, captions: Mapping[int | str, str], file: str = FILE) -> None:
    """Write the captions, which are keyed by image id, to a file in `folder`."""
    write_json(folder / file, [{"image_id": image, "caption": text} for image, text in captions.items()])


def read_captions(folder: Path, file: str = FILE) -> dict[int | str, str]:
    """Return the captions that `write_captions` wrote, keyed by image id."""
    return {result["image_id"]: result["caption"] for result in read_json(folder / file)}


def read_validation_captions(run: Path) -> dict[int | str, str]:
    """Return the validation captions of a training run's best epoch, or {} if the run did not store them."""
    return read_captions(run / "model", VALIDATION) if is_complete(run / "model" / VALIDATION) else {}
