"""A model's captions of the test split, kept in COCO's results format."""

from collections.abc import Mapping
from pathlib import Path

from topicap.io.files import write_json
from topicap.io.text import read_json

FILE = "test_captions.json"


def write_captions(folder: Path, captions: Mapping[int | str, str]) -> None:
    write_json(folder / FILE, [{"image_id": image, "caption": text} for image, text in captions.items()])


def read_captions(folder: Path) -> dict[int | str, str]:
    return {result["image_id"]: result["caption"] for result in read_json(folder / FILE)}
