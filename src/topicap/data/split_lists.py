"""Reading split lists: one text file for each split, with one image's name on each line."""

import re
from collections.abc import Container
from pathlib import Path

from topicap.data.formats.sidecars import pairs
from topicap.data.names import posix
from topicap.data.source import SPLIT_WORDS, Partition
from topicap.io.folders import walk
from topicap.io.text import read_text

# This matches train.txt, coco_restval.txt and Flickr_8k.devImages.txt. Its groups are a prefix, the split's
# word and a suffix.
_LIST_NAME = re.compile(rf"(|.*[._-])({'|'.join(SPLIT_WORDS)})(_?images)?\.txt", re.IGNORECASE)


def has_split_lists(top: Path) -> bool:
    """Return whether `top`, or a folder directly inside it, has a file that is named like a split list."""
    return any(
        name[-4:].lower() == ".txt" and _LIST_NAME.fullmatch(name)
        for _, names in walk(top, depth=1)
        for name in names
    )


def read_split_lists(top: Path, skip: Container[Path] = ()) -> list[Partition]:
    """Return a partition for each set of lists in `top` or in a folder directly inside it.

    Lists form a set if their names differ only in the split, as `coco_train.txt` and `coco_test.txt` do.
    The files and folders in `skip` are ignored.
    """
    partitions: dict[Path, Partition] = {}
    for folder, names in walk(top, depth=1):
        if folder in skip:
            continue
        captions = {text for _, text in pairs(names)}  # `test.txt` beside `test.jpg` is a caption.
        text_files = sorted(name for name in names if name[-4:].lower() == ".txt" and name not in captions)
        for file in text_files:
            match = _LIST_NAME.fullmatch(file)
            if not match or folder / file in skip:
                continue
            prefix, word, suffix = match.groups(default="")
            origin = folder / f"{prefix}*{suffix}.txt"
            partition = partitions.setdefault(origin, Partition(origin, {}))
            for line in read_text(folder / file).split("\n"):
                name = posix(line.strip().strip('"'))
                if name and not name.startswith("#"):
                    partition.add(name, SPLIT_WORDS[word.lower()])
    return list(partitions.values())
