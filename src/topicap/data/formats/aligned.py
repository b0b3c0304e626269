"""Reading line-aligned files, as in Multi30k: one lists the images, and the others hold their captions."""

import re
from dataclasses import replace
from pathlib import Path

from topicap.data.formats import own
from topicap.data.formats.records import Records
from topicap.data.source import SPLIT_WORD, SPLIT_WORDS, NoCaptions, Reading, Source
from topicap.io.errors import InputError, some_of

# A text file, or one whose suffix is a language's code. Source code and archives have such suffixes too.
_SUFFIX = re.compile(r".+\.(txt|lst|list|ids|images|caps|captions|(?!py|md|sh|js|gz|xz|db|pt|so)[a-z]{2})")
_NOT_DATA = re.compile(r"readme|licen[cs]e|requirements|notes")
MAX_FILES = 200  # a folder with more text files than this has one for each image, such as detection labels


def read(root: Path, files: list[str], reading: Reading) -> Source | None:
    """Return the captions of line-aligned files, or None if no list of images has captions beside it.

    Each caption file is a column, which is named after the file without its split: `val.en` is `en`.
    """
    names = [file for file in files if _SUFFIX.fullmatch(file.lower()) and not _NOT_DATA.search(file.lower())]
    if len(names) > MAX_FILES:
        return None
    lists = [name for name in names if _lists_images(root / name, reading)]
    if not lists:
        return None
    lines = {name: reading.text(root / name).rstrip().split("\n") for name in names}
    records: Records = []
    used: dict[str, list[str]] = {}  # the caption files of each list
    for image_list in lists:
        same_split = [name for name in names if name not in lists and _split(name) == _split(image_list)]
        partners = [name for name in same_split if len(lines[name]) == len(lines[image_list])]
        if partners:
            used[image_list] = partners
        _check_lengths(
            root, image_list, [name for name in same_split if name not in partners], lines, partners
        )
    if not used:
        return None
    has_splits = len({_split(image_list) for image_list in used} - {None}) > 1
    claimed: dict[str, str] = {}
    for image_list, partners in used.items():
        for partner in partners:
            if claimed.setdefault(partner, image_list) != image_list:
                raise InputError(
                    f"{root / partner} has as many lines as both {claimed[partner]} and {image_list}. "
                    "Move the list that it does not describe out of the folder."
                )
        for index, image in enumerate(lines[image_list]):
            record = {_column(partner): lines[partner][index].strip() or None for partner in partners}
            record |= {"image": image.strip() or None, "split": _split(image_list) if has_splits else None}
            records.append((f"{image_list}, line {index + 1}", record))
    source = own.from_records(root, records, replace(reading, image_column="image"))
    read_files = [*used, *(partner for partner in claimed if _column(partner) in source.caption_columns)]
    return replace(
        source,
        image_column=None,
        description=f"{some_of(read_files)}, line by line",
        files=tuple(root / name for name in (*used, *claimed)),
    )


def _lists_images(path: Path, reading: Reading) -> bool:
    """Return whether most of the file's first lines are an image's name and nothing else."""
    try:
        with path.open("rb") as file:
            start = file.read(4096).replace(b"\0", b"").decode("utf-8", "ignore").lstrip("\ufeff")
    except OSError:
        return False
    lines = [line.strip() for line in start.splitlines() if line.strip()]
    return 2 * sum(reading.names_an_image(line) and "\t" not in line for line in lines) > len(lines)


def _check_lengths(
    root: Path, image_list: str, others: list[str], lines: dict[str, list[str]], partners: list[str]
) -> None:
    """Raise an error if a file that should align with the list has another number of lines."""
    stem = Path(image_list).name.partition(".")[0]
    for other in others:
        if Path(other).name.partition(".")[0] == stem or (not partners and _split(other) is None):
            error = InputError if partners else NoCaptions
            raise error(
                f"{root / other} has {len(lines[other]):,} lines, and {image_list} lists "
                f"{len(lines[image_list]):,} images. Line-aligned files need one caption for each image."
            )


def _split(name: str) -> str | None:
    word = SPLIT_WORD.search(name.lower())
    return SPLIT_WORDS[word[1]] if word else None


def _column(name: str) -> str:
    return SPLIT_WORD.sub("", Path(name).name.lower().removesuffix(".txt")).strip("._- ") or "text"
