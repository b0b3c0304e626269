"""Split lists: a file for each split, an image on each line."""

import re
from collections.abc import Container
from pathlib import Path

from topicap.data.formats.sidecars import pairs
from topicap.data.names import posix
from topicap.data.source import SPLIT_WORDS, Partition
from topicap.io.folders import walk
from topicap.io.text import read_text

# train.txt, coco_restval.txt, Flickr_8k.devImages.txt
_LIST = re.compile(rf"(|.*[._-])({'|'.join(SPLIT_WORDS)})(_?images)?\.txt", re.IGNORECASE)


def has_split_lists(top: Path) -> bool:
    return any(
        name[-4:].lower() == ".txt" and _LIST.fullmatch(name)
        for _, names in walk(top, depth=1)
        for name in names
    )


def read_split_lists(top: Path, skip: Container[Path] = ()) -> list[Partition]:
    """Read each set of lists in `top` or one folder down. A set's names differ only in the split."""
    partitions: dict[Path, Partition] = {}
    for folder, names in walk(top, depth=1):
        if folder in skip:
            continue
        captions = {text for _, text in pairs(names)}
        texts = sorted(n for n in names if n[-4:].lower() == ".txt" and n not in captions)
        for match in filter(None, map(_LIST.fullmatch, texts)):
            if folder / match[0] in skip:
                continue
            origin = folder / f"{match[1]}*{match[3] or ''}.txt"
            partition = partitions.setdefault(origin, Partition(origin, {}))
            for line in read_text(folder / match[0]).split("\n"):
                if (name := posix(line.strip().strip('"'))) and not name.startswith("#"):
                    partition.add(name, SPLIT_WORDS[match[2].lower()])
    return list(partitions.values())
