"""Reading a results file and a references file, and pairing their images."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from topicap.data.read import read_dataset
from topicap.io.errors import InputError, some_of
from topicap.io.text import read_json

_RESULTS = 'a COCO results file: [{"image_id": 42, "caption": "a dog"}, ...]'
_REFERENCES = "a COCO annotation file, Karpathy's JSON, {file name or id: [captions]} or a dataset's folder"
_SWAPPED = "Are the two files swapped? The results come first."


@dataclass(frozen=True)
class _Image:
    names: list[str]  # its id, its file's name, or both
    captions: list[str]


def read_pairs(results: Path, references: Path) -> tuple[list[str], list[list[str]]]:
    """The captions in `results`, and the references of each one's image."""
    (pairs,) = read_by_image([results], references)
    return [caption for caption, _ in pairs.values()], [truths for _, truths in pairs.values()]


def read_by_image(systems: Sequence[Path], references: Path) -> list[dict[str, tuple[str, list[str]]]]:
    """The same for each results file, under the name that `references` has for the image."""
    read = [_read_results(results) for results in systems]  # first, as this is quick and sees swapped files
    images = _read_references(references)
    paired = []
    for results, (names, candidates) in zip(systems, read, strict=True):
        found = _images_named(names, results, images, references)
        paired.append(
            {
                " ".join(dict.fromkeys(image.names)): (candidate, image.captions)
                for image, candidate in zip(found, candidates, strict=True)
            }
        )
    return paired


def _images_named(names: list[str], results: Path, images: list[_Image], references: Path) -> list[_Image]:
    # One rule serves the whole file. Otherwise a stray id could land on an image whose file has that number.
    matches = min(
        (_match(names, images, rule) for rule in (str, _bare)), key=lambda found: found.count(set())
    )
    if unclear := [name for name, found in zip(names, matches, strict=True) if len(found) > 1]:
        raise InputError(f"{references} has several images that match {some_of(unclear)} of {results}")
    chosen = [found.pop() if found else None for found in matches]
    truths = [[] if index is None else images[index].captions for index in chosen]
    if missing := [name for name, truth in zip(names, truths, strict=True) if not "".join(truth).strip()]:
        raise InputError(
            f"{references} has no captions for {len(missing):,} of the {len(names):,} images in {results}: "
            f"{some_of(missing)}. Its own images are named like {images[0].names[0]}."
        )
    counts = Counter(chosen)
    if repeated := [name for name, index in zip(names, chosen, strict=True) if counts[index] > 1]:
        raise InputError(
            f"{results} has more than one caption for image {some_of(list(dict.fromkeys(repeated)))}. "
            "Keep one caption an image."
        )
    return [images[index] for index in chosen if index is not None]


def _match(names: list[str], images: list[_Image], rule: Callable[[str], str]) -> list[set[int]]:
    """For each name, the positions of the images that bear it once both have been through `rule`."""
    positions = defaultdict(set)
    for position, image in enumerate(images):
        for name in image.names:
            positions[rule(name)].add(position)
    return [set(positions[rule(name)]) for name in names]


def _bare(name: str) -> str:
    """A name without its folder, its extension or COCO's padding: val2014/COCO_val2014_0042.jpg is 42."""
    stem = re.sub(r"(?i)^.*[/\\]|\.(jpe?g|png|webp|bmp|gif|tiff?)$", "", name.strip())
    return re.sub(r"^(COCO_[a-z]+\d{4}_)?0*(?=\d+$)", "", stem)


def _read_results(path: Path) -> tuple[list[str], list[str]]:
    content = read_json(path)
    if not isinstance(content, list):
        like_references = isinstance(content, dict) and any(isinstance(v, list) for v in content.values())
        raise InputError(f"{path} should be {_RESULTS}. {_SWAPPED if like_references else ''}".strip())
    if not content:
        raise InputError(f"{path} holds no captions")
    entries = list(_entries(content, f"{path}, entry"))
    return (
        [_name(entry, where, "image_id", "file_name") for entry, where in entries],
        [_field(entry, where, "caption", str) for entry, where in entries],
    )


def _read_references(path: Path) -> list[_Image]:
    if path.is_dir():
        images = _dataset(path)
    elif not isinstance(content := read_json(path), dict):
        raise InputError(f"{path} should be {_REFERENCES}, not {_shown(content)}")
    elif "annotations" in content:
        images = _coco(content, path)
    elif "images" in content:
        images = _karpathy(content, path)
    else:
        images = _mapping(content, path)
    if not images:
        raise InputError(f"{path} holds no captions")
    return images


def _dataset(folder: Path) -> list[_Image]:
    dataset = read_dataset(folder)
    return [
        _Image([str(image.id), PurePosixPath(image.file).name], [caption.text for caption in image.captions])
        for image in (*dataset.images, *dataset.missing)
    ]


def _coco(content: dict[str, Any], path: Path) -> list[_Image]:
    captions = defaultdict(list)
    for entry, where in _entries(_field(content, str(path), "annotations", list), f"{path}, annotation"):
        captions[_name(entry, where, "image_id")].append(_field(entry, where, "caption", str))
    files = defaultdict(list)
    for entry, where in _entries(
        _field({"images": []} | content, str(path), "images", list), f"{path}, image"
    ):
        if entry.get("file_name"):
            files[_name(entry, where, "id")].append(_name(entry, where, "file_name"))
    return [_Image([name, *files[name]], texts) for name, texts in captions.items()]


def _karpathy(content: dict[str, Any], path: Path) -> list[_Image]:
    images = []
    for entry, where in _entries(_field(content, str(path), "images", list), f"{path}, image"):
        if "sentences" not in entry:
            raise InputError(f'{where} has no "sentences", and the file has no "annotations"')
        sentences = _entries(_field(entry, where, "sentences", list), f"{where}, sentence")
        names = [_name(entry, where, "cocoid", "imgid", "filename"), _name(entry, where, "filename")]
        images.append(_Image(names, [_field(sentence, place, "raw", str) for sentence, place in sentences]))
    return images


def _mapping(content: dict[str, Any], path: Path) -> list[_Image]:
    for name, captions in content.items():
        if not isinstance(captions, list) or not all(isinstance(caption, str) for caption in captions):
            raise InputError(f"{path} should be {_REFERENCES}, but {_shown(name)} holds {_shown(captions)}")
    return [_Image([name], captions) for name, captions in content.items()]


def _entries(items: list[Any], label: str) -> Iterator[tuple[dict[str, Any], str]]:
    """Each object of a list, with its place for use in messages."""
    for number, item in enumerate(items, 1):
        if not isinstance(item, dict):
            raise InputError(f"{label} {number} should be an object, not {_shown(item)}")
        yield item, f"{label} {number}"


def _field(entry: dict[str, Any], where: str, key: str, kind: type) -> Any:
    if key not in entry:
        raise InputError(f'{where} has no "{key}". Its keys are {_shown(list(entry))}.')
    if not isinstance(entry[key], kind):
        expected = "a list" if kind is list else "text"
        raise InputError(f'{where}: "{key}" should be {expected}, not {_shown(entry[key])}')
    return entry[key]


def _name(entry: dict[str, Any], where: str, *keys: str) -> str:
    """The id or file name under the first of `keys` that is filled in. 42, 42.0 and "42" are the same."""
    key = next((key for key in keys if entry.get(key) is not None), keys[0])
    value = _field(entry, where, key, object)
    if isinstance(value, str):
        return value
    if type(value) in (int, float) and value % 1 == 0:
        return str(int(value))
    raise InputError(f'{where}: "{key}" should be a whole number or a name, not {_shown(value)}')


def _shown(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 80 else f"{text[:77]}..."
