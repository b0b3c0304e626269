"""Reading captions from sidecars: a `.txt`, `.caption` or `.json` file beside each image."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from topicap.data.formats import own
from topicap.data.formats.choice import Record
from topicap.data.formats.records import flatten
from topicap.data.names import IMAGE_NAME, is_image, posix
from topicap.data.source import SPLIT_WORDS, Reading, Source, problem

TEXT_FILES, JSON_FILES = "text files beside the images", "JSON files beside the images"
TEXT_SUFFIXES = ("txt", "caption")
# Google Photos exports `a.jpg.supplemental-metadata.json`, and may shorten that name.
# The file `a.jpg.supplemental-metadata(1).json` describes `a(1).jpg`.
_GOOGLE_PHOTOS = re.compile(rf"({IMAGE_NAME})(?:\.s[a-z-]*)?(\(\d+\))?\.json$")
_HEADING = re.compile(r"\*\*|#+ |.*:\**$")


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


def is_named_after_image(name: str) -> bool:
    """Return whether a file is a sidecar by its name alone, as `dog.jpg.txt` is."""
    return is_image(name.rpartition(".")[0]) or bool(_GOOGLE_PHOTOS.search(name.lower()))


def read_text_files(root: Path, files: list[str], reading: Reading) -> Source | None:
    """Return the captions in the text files beside the images, if there are any. Each suffix is a column."""
    found = list(pairs(files))
    if not found:
        return None
    by_image: dict[str, Record] = defaultdict(dict)
    joined = []
    for image, sidecar in found:
        text = reading.text(root / sidecar).strip()
        captions = [line.strip() for line in text.split("\n") if line.strip()]
        if _is_prose(text, captions):
            captions = [" ".join(captions)]
            joined.append(sidecar)
        by_image[image][sidecar.lower().rpartition(".")[2]] = captions or None
    source = from_images(root, by_image, reading, TEXT_FILES)
    problems = _check_pairs(source, found, files, TEXT_SUFFIXES, "text files")
    problems += problem("text files of paragraphs, each read as one caption", joined)
    return replace(source, problems=[*source.problems, *problems])


def _is_prose(text: str, lines: list[str]) -> bool:
    """Return whether the lines are one text, as paragraphs, headings or a wrapped sentence show."""
    if len(lines) < 2:
        return False
    if re.search(r"\n\s*\n", text) or any(map(_HEADING.match, lines)):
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
