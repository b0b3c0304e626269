"""Reading captions from sidecars: a `.txt`, `.caption` or `.json` file for each image."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from topicap.data.dataset import problem
from topicap.data.formats import own
from topicap.data.formats.choice import IMAGE_NAMES, Record
from topicap.data.formats.records import flatten
from topicap.data.names import IMAGE_NAME, is_image, posix
from topicap.data.source import SPLIT_WORDS, Reading, Source
from topicap.io.errors import InputError, some_of

TEXT_FILES, JSON_FILES = "text files beside the images", "JSON files beside the images"
TEXT_FOLDER = "text files in a folder of their own"
TEXT_SUFFIXES = ("txt", "caption")
# Google Photos exports `a.jpg.supplemental-metadata.json`, and may shorten that name.
# The file `a.jpg.supplemental-metadata(1).json` describes `a(1).jpg`.
_GOOGLE_PHOTOS = re.compile(rf"({IMAGE_NAME})(?:\.s[a-z-]*)?(\(\d+\))?\.json$")
_HEADING = re.compile(r"\*\*|#+ |.*:\**$")
_LABELLED = re.compile(r"[-*\u2022 ]*[^\W\d]+( [^\W\d]+){0,2}: ")  # a line such as `Mood: calm`


def pairs(files: Iterable[str], suffixes: Sequence[str] = TEXT_SUFFIXES) -> Iterator[tuple[str, str]]:
    """Yield each image with each of its sidecars, such as `dog.jpg` with `dog.jpg.txt` or `dog.txt`."""
    files = list(files)
    sidecars = {
        _GOOGLE_PHOTOS.sub(r"\2\1.json", posix(file).lower()): file
        for file in files
        if file.lower().rpartition(".")[2] in suffixes
    }
    if not sidecars:
        return
    for image in filter(is_image, files):
        name = posix(image).lower()
        for suffix in suffixes:
            sidecar = sidecars.get(f"{name}.{suffix}") or sidecars.get(f"{name.rpartition('.')[0]}.{suffix}")
            if sidecar:
                yield image, sidecar


def pairs_across_folders(files: Iterable[str]) -> list[tuple[str, str, str]]:
    """Return each image with its text file in a folder that holds no images, and with that folder's name.

    The two paths differ in one folder, as `images/birds/1.jpg` and `captions/birds/1.txt` do, or the image's
    path lacks that folder. The folder counts only if most of its text files have an image.
    """
    files = list(files)
    image_folders = {file.rpartition("/")[0] for file in files if is_image(file)}
    texts = [file for file in files if file.lower().rpartition(".")[2] in TEXT_SUFFIXES]
    texts = [file for file in texts if "/" in file and file.rpartition("/")[0] not in image_folders]
    if not texts:
        return []
    images = defaultdict(list)  # by their path without its suffix, and without one folder or none
    for image in filter(is_image, files):
        images[_without_suffix(image)].append(image)
        for _, rest in _without_each_folder(image):
            images[rest].append(image)
    found = []
    for text in texts:
        for folder, rest in _without_each_folder(text):
            if rest in images:
                found += [(image, text, folder) for image in dict.fromkeys(images[rest])]
                break
    totals = Counter(folder for text in texts for folder in set(text.split("/")[:-1]))
    paired = Counter(folder for _, folder in {(text, folder) for _, text, folder in found})
    return [(image, text, folder) for image, text, folder in found if 2 * paired[folder] > totals[folder]]


def _without_suffix(file: str) -> str:
    """Return `a/dog` for `a/Dog.jpg`, `a/dog.txt` or `a/dog.jpg.txt`."""
    stem = posix(file).lower().rpartition(".")[0]
    return stem.rpartition(".")[0] if is_image(stem) else stem


def _without_each_folder(file: str) -> Iterator[tuple[str, str]]:
    """Yield each of the file's folders, with the path that is left without it and without the suffix."""
    parts = _without_suffix(file).split("/")
    for index, folder in enumerate(file.split("/")[:-1]):
        yield folder, "/".join(parts[:index] + parts[index + 1 :])


def is_named_after_image(name: str) -> bool:
    """Return whether a file is a sidecar by its name alone, as `dog.jpg.txt` is."""
    return is_image(name.rpartition(".")[0]) or bool(_GOOGLE_PHOTOS.search(name.lower()))


def read_text_files(root: Path, files: list[str], reading: Reading) -> Source | None:
    """Return the captions in the text files beside the images, if there are any. Each suffix is a column."""
    found = [(image, sidecar, sidecar.lower().rpartition(".")[2]) for image, sidecar in pairs(files)]
    return _read_texts(root, found, files, reading, TEXT_FILES) if found else None


def read_text_folders(root: Path, files: list[str], reading: Reading) -> Source | None:
    """Return the captions in text files such as `captions/dog.txt`, if any. Each such folder is a column."""
    by_text = defaultdict(list)
    for image, text, folder in pairs_across_folders(files):
        by_text[text, folder].append(image)
    image_folders = {reading.image_column.lower()} if reading.image_column else set(IMAGE_NAMES)
    found = []
    for (text, folder), images in by_text.items():
        named = [image for image in images if image_folders.intersection(image.lower().split("/"))]
        if len({_without_suffix(image) for image in named or images}) > 1:
            raise InputError(
                f"{root / text} could describe any of {some_of(images)}. Name the images' folder with "
                "--image-column NAME, or with dataset.image_column in the config."
            )
        found += [(image, text, folder) for image in named or images]
    return _read_texts(root, found, files, reading, TEXT_FOLDER) if found else None


def _read_texts(
    root: Path, found: list[tuple[str, str, str]], files: list[str], reading: Reading, description: str
) -> Source:
    """Return the captions in text files. `found` holds an image, its text file and a column's name."""
    by_image: dict[str, Record] = defaultdict(dict)
    joined = []
    for image, sidecar, column in found:
        text = reading.text(root / sidecar).strip()
        lines = [line.strip() for line in text.split("\n") if line.strip()]
        if _is_listing(lines):
            fields = (line.partition(":") for line in lines)
            by_image[image] |= flatten({name: value.strip() for name, _, value in fields})
        elif _is_prose(text, lines):
            by_image[image][column] = [" ".join(lines)]
            joined.append(sidecar)
        else:
            by_image[image][column] = lines or None
    if description == TEXT_FOLDER:  # the folders may be `images/train` as well as `train/images`
        splits = {image: _split_of_folders(image) for image in by_image}
        if len(set(splits.values()) - {None}) > 1:
            by_image = {image: record | {"split": splits[image]} for image, record in by_image.items()}
    source = from_images(root, by_image, reading, description)
    problems = _check_pairs(source, [pair[:2] for pair in found], files, TEXT_SUFFIXES, "text files")
    problems += problem("text files of paragraphs, each read as one caption", joined)
    return replace(source, problems=[*source.problems, *problems])


def _split_of_folders(file: str) -> str | None:
    return next((SPLIT_WORDS[name] for name in file.lower().split("/") if name in SPLIT_WORDS), None)


def _is_listing(lines: list[str]) -> bool:
    """Return whether the lines are names and values with their colons aligned, as exiftool writes them."""
    padded = sum("  :" in line for line in lines)
    return padded > max(1, len(lines) / 2)


def _is_prose(text: str, lines: list[str]) -> bool:
    """Return whether the lines are one text, as paragraphs, headings, labels or a wrapped sentence show."""
    if len(lines) < 2:
        return False
    if re.search(r"\n\s*\n", text) or any(map(_HEADING.match, lines)):
        return True
    labels = {label[0] for label in map(_LABELLED.match, lines) if label}
    if len(labels) >= max(2, len(lines) - 1):
        return True
    is_punctuated = text[0].isupper() and text.endswith(".")
    runs_on = any(
        len(line) >= 60 and line[-1] not in ".!?" and following[0].islower()
        for line, following in pairwise(lines)
    )
    return is_punctuated and runs_on


def read_json_files(root: Path, files: list[str], reading: Reading) -> Source | None:
    """Return the captions in the JSON files beside the images, if there are any. Each key is a column."""
    found = list(pairs(files, ["json"]))
    if not found:
        return None
    by_image = {}
    for image, sidecar in found:
        document = reading.json(root / sidecar)
        if isinstance(document, list) and len(document) == 1 and isinstance(document[0], dict):
            document = document[0]  # exiftool writes a list even for one photograph
        by_image[image] = flatten(document if isinstance(document, dict) else {"value": document})
    source = from_images(root, by_image, reading, JSON_FILES)
    return replace(
        source, problems=[*source.problems, *_check_pairs(source, found, files, ["json"], "JSON files")]
    )


def from_images(root: Path, by_image: Mapping[str, Record], reading: Reading, description: str) -> Source:
    """Return the captions in a record for each image file. Folders named after splits give the split."""
    records = []
    for image, record in by_image.items():
        split = record.get("split") or SPLIT_WORDS.get(image.partition("/")[0].lower())
        records.append((image, record | {"image": image} | ({"split": split} if split else {})))
    source = own.from_records(root, records, replace(reading, image_column="image"), names_are_files=True)
    return replace(source, image_column=None, description=description)


def _check_pairs(
    source: Source, found: list[tuple[str, str]], files: list[str], suffixes: Sequence[str], kind: str
) -> list[str]:
    """Group the images that share a sidecar, and return the problem lines for shared and unused sidecars."""
    uses = Counter(sidecar for _, sidecar in found)
    entries = {entry.name: entry for entry in source.entries}
    for image, sidecar in found:
        if uses[sidecar] > 1:
            entries[image].groups += (sidecar,)
    folders = {sidecar.rpartition("/")[0] for sidecar in uses}
    nearby = (file for file in files if file.endswith(tuple(suffixes)) and file.rpartition("/")[0] in folders)
    unused = [file for file in nearby if file not in uses and Path(file).stem not in SPLIT_WORDS]
    shared = [sidecar for sidecar, count in uses.items() if count > 1]
    return problem(f"{kind} with no image", unused) + problem(f"{kind} that caption several images", shared)
