"""A `.txt` beside each image, with a caption on each line."""

from collections.abc import Iterator
from pathlib import Path

from topicap.data.dataset import Caption
from topicap.data.folders import walk
from topicap.data.names import is_image
from topicap.data.source import OWN, SPLIT_WORDS, Entry, Partition, Source, problem
from topicap.io.text import read_text

EXAMPLE = "a .txt beside each image"


def pairs(root: Path) -> Iterator[tuple[Path, Path]]:
    """Each image with its `dog.txt` or `dog.jpg.txt`."""
    for folder, names in walk(root, depth=3):
        texts = {name.lower(): name for name in names if name.lower().endswith(".txt")}
        for image in sorted(filter(is_image, names)) if texts else ():
            if text := texts.get(f"{image}.txt".lower()) or texts.get(
                f"{image.rpartition('.')[0]}.txt".lower()
            ):
                yield folder / image, folder / text


def read(root: Path) -> Source:
    """Folders named after splits give the split."""
    entries, partition, found = [], Partition(root, {}), dict(pairs(root))
    for image, text in found.items():
        name = image.relative_to(root).as_posix()
        lines = [line.strip() for line in read_text(text).split("\n") if line.strip()] or [""]
        entries.append(Entry(name, name, captions=[Caption(line) for line in lines]))
        if split := SPLIT_WORDS.get(name.partition("/")[0].lower()):
            partition.add(name, split)
    folders, used = {text.parent for text in found.values()}, set(found.values())
    strays = [
        text.relative_to(root)
        for folder in folders
        for text in folder.glob("*.txt")
        if text not in used and text.stem not in SPLIT_WORDS and text.name[0] != "."
    ]
    return Source(
        root,
        OWN,
        entries,
        partition if partition.splits else None,
        problems=problem("text files with no image", strays),
    )
