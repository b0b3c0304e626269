"""A `.txt` or `.caption` beside each image, with a caption on each line."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from topicap.data.formats import own
from topicap.data.formats.records import Records
from topicap.data.names import is_image, posix
from topicap.data.source import SPLIT_WORDS, Reading, Source, problem

EXAMPLE = "a .txt beside each image"
SUFFIXES = ("txt", "caption")


def pairs(files: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each image with its `dog.jpg.txt` or `dog.txt`."""
    files = list(files)
    texts = {posix(file).lower(): file for file in files if file.lower().rpartition(".")[2] in SUFFIXES}
    for image in filter(is_image, files) if texts else ():
        name = posix(image).lower()
        for suffix in SUFFIXES:
            if text := texts.get(f"{name}.{suffix}") or texts.get(f"{name.rpartition('.')[0]}.{suffix}"):
                yield image, text


def read(root: Path, files: list[str], reading: Reading) -> Source:
    """Each suffix is a column. Folders named after splits give the split."""
    found = list(pairs(files))
    by_image: dict[str, dict[str, list[str] | None]] = defaultdict(dict)
    for image, text in found:
        lines = [line for line in reading.text(root / text).split("\n") if line.strip()]
        by_image[image][text.lower().rpartition(".")[2]] = lines or None
    records: Records = [
        (image, {"image": image, "split": SPLIT_WORDS.get(image.partition("/")[0].lower()), **texts})
        for image, texts in by_image.items()
    ]
    source = own.from_records(root, records, replace(reading, image_column="image"), names_are_files=True)
    uses = Counter(text for _, text in found)
    entries = {entry.name: entry for entry in source.entries}
    for image, text in found:
        if uses[text] > 1:
            entries[image].groups += (text,)
    folders = {text.rpartition("/")[0] for text in uses}
    texts = (file for file in files if file.endswith(SUFFIXES) and file.rpartition("/")[0] in folders)
    strays = [text for text in texts if text not in uses and Path(text).stem not in SPLIT_WORDS]
    problems = problem("text files with no image", strays)
    problems += problem("text files that caption several images", [text for text in uses if uses[text] > 1])
    return replace(source, problems=[*source.problems, *problems], image_column=None)
