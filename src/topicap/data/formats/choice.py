"""Choosing the columns of a table that hold the image, its captions and its split.

A column is chosen without asking only if it is the one candidate. Otherwise the error lists the columns, with
a value of each, and gives the option that names one.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Any

from topicap.data.captions import caption_text, is_empty
from topicap.data.embedded import Embedded
from topicap.data.names import image_key, is_image, is_url, plain_name, split_names
from topicap.data.source import SPLIT_WORDS, NoCaptions, Reading
from topicap.io.errors import InputError, some_of
from topicap.text.words import segment

Record = dict[str, Any]  # a value for each column, or None. A nested column is called `outer.inner`

# The usual names of an image column. If several such columns name the same files, the first is used.
IMAGE_NAMES = (
    *("imagepath", "imgpath", "filepath", "path", "filename", "imagefilename", "imagefile", "imagename"),
    *("imgname", "file", "image", "images", "img", "photo", "picture", "imageid", "imgid"),
)
# These patterns match column names in lower case, without spaces or punctuation.
_CAPTION = r"captions?(str)?\d*"
_TEXT = (
    r"(captions?(str|abstract)?|(image)?descriptions?|texts?"
    r"|sentences?|raw|comment|alt(text)?|value|txt|answer)\d*"
)
_NEVER_CAPTION = (
    r".*(label|class|category|categories|tag|keyword|question|licen[cs]e|author|credit|copyright)s?"
)
_TITLE = r"(product|item)?(name|title)"
_FACT = (
    r"(product|item|common|scientific)?(name|title|category|categories|type|brand|artist|species|location)"
)
_DERIVED_IMAGE = r".*(mask|thumb|segmentation|depth).*"
_NO_HEADER = r"column\d+"
SAMPLE_SIZE = 1000  # a column is judged by this many of its values


@dataclass(frozen=True)
class Columns:
    image: str
    captions: list[str]
    split: str | None
    group: str | None
    word_lists: list[str]  # the caption columns in which a list holds the words of one caption
    left_out: list[str]  # other columns that hold sentences
    labels: list[str]  # the caption columns that hold labels or single words
    context: dict[str, str]  # the column for each name in `Reading.context_columns`
    context_hints: list[str]  # the columns that could serve as context


def choose(path: Path, records: Sequence[Record], reading: Reading) -> Columns:
    """Return the columns that the user named, and the only candidate for each that was not named."""
    table = _Table(path, records, reading)
    asked = [table.column_called(name, "caption") for name in reading.caption_columns]
    image = _named_or_only_image_column(table, asked)
    context = {name: table.column_called(name, "context") for name in reading.context_columns}
    split = None if reading.for_scores else _split_column(table)
    others = [column for column in table.values if column not in (image, split, *context.values())]

    # In `{image: [...]}` and in a text file, a list of single words is more likely tags than a sentence.
    may_be_words = [column for column in _named(others, _TEXT, nested=True) if column not in ("value", "txt")]
    may_be_words += asked + _named(others, "tokens", nested=True)
    word_lists = [column for column in may_be_words if _holds_word_lists(table.values[column])]

    candidates = _text_columns(table, others, word_lists)
    captions = asked or _caption_columns(table, image, candidates, others)
    labels = [c for c in captions if not asked and c not in word_lists and table.holds_labels(c)]
    if labels == captions and not (reading.for_scores or _named(captions, _CAPTION, nested=True)):
        cause = f"{some_of(labels)} holds labels, single words or one repeated text, not captions"
        raise table.question(NoCaptions, cause, "caption")
    left_out = [column for column in candidates if column not in captions]
    group = table.column_called(reading.group_column, "group") if reading.group_column else None
    for column in set(captions) & set(context.values()):
        raise InputError(f"{path}: {column!r} holds the captions, so it cannot also be a context column.")
    hints = _context_hints(table, [column for column in others if column not in captions], captions)
    return Columns(image, captions, split, group, word_lists, left_out, labels, context, hints)


def choose_without_captions(path: Path, records: Sequence[Record], reading: Reading) -> Columns:
    """Return the image column and the context columns of a table that only lists images."""
    table = _Table(path, records, reading)
    context = {name: table.column_called(name, "context") for name in reading.context_columns}
    return Columns(_named_or_only_image_column(table, []), [], None, None, [], [], [], context, [])


def _context_hints(table: "_Table", columns: list[str], captions: list[str]) -> list[str]:
    """Return the columns of short texts that have a name such as `brand`, or that captions often quote."""
    hints = []
    for column in columns:
        texts = table.texts(column)
        if not texts or table.is_constant(column) or fmean(map(len, texts)) > 80:
            continue
        pairs = [
            (str(record[column]).casefold(), str([record.get(name) for name in captions]).casefold())
            for record in table.records[:SAMPLE_SIZE]
            if record.get(column)
        ]
        quoted = sum(2 < len(value) < len(text) / 2 and value in text for value, text in pairs)
        if _named([column], _FACT, nested=True) or 3 * quoted > len(pairs):
            hints.append(column)
    return hints


def is_header(cells: Sequence[str], reading: Reading, images: Sequence[str] = (*IMAGE_NAMES, "id")) -> bool:
    """Return whether the cells include a column that the user named, or usual names for image and text."""
    asked = {name.casefold() for name in (reading.image_column or "", *reading.caption_columns) if name}
    if len(cells) > 1 and not asked.isdisjoint(cell.casefold() for cell in cells):
        return True
    return bool(_named(cells, "|".join(images)) and _named(cells, _TEXT))


def leaves(value: Any) -> list[Any]:
    """Return the items of a value that may be nested lists, as one flat list without None."""
    if isinstance(value, list):
        return [leaf for inner in value for leaf in leaves(inner)]
    return [] if value is None else [value]


def _named(columns: Iterable[str], pattern: str, nested: bool = False) -> list[str]:
    """Return the columns whose name matches. With `nested`, `outer.inner` is matched by `inner`."""
    matching = []
    for column in columns:
        name = column.rpartition(".")[2] if nested else column
        if re.fullmatch(pattern, re.sub(r"[\W_]+", "", name.casefold())):
            matching.append(column)
    return matching


class _Table:
    """The records of one file, with a sample of each column's values."""

    def __init__(self, path: Path, records: Sequence[Record], reading: Reading) -> None:
        self.path, self.records, self.reading = path, records, reading
        self.values: dict[str, list[Any]] = defaultdict(list)
        self._texts: dict[str, list[str]] = {}
        for record in records:
            for column, value in record.items():
                sample = self.values[column]
                if value is not None and len(sample) < SAMPLE_SIZE:
                    sample.append(value)

    def column_called(self, name: str, role: str) -> str:
        """Return the column with this name in any letter case, or with this number if there is no header."""
        for spelling in (name.strip().casefold(), f"column {name}"):
            for column in self.values:
                if column.casefold() == spelling:
                    return column
        raise self.question(NoCaptions, f"there is no column {name!r}", role)

    def texts(self, column: str) -> list[str]:
        if column not in self._texts:
            self._texts[column] = _texts(leaves(self.values[column])[:SAMPLE_SIZE])
        return self._texts[column]

    def is_constant(self, column: str) -> bool:
        """Return whether the column repeats one text, such as a prompt, and so describes no picture."""
        texts = self.texts(column)
        return len(texts) >= 3 and len(set(texts)) == 1

    def holds_sentences(self, column: str) -> bool:
        """Return False for single words, and for a few short phrases that are repeated like class labels."""
        texts = self.texts(column)
        min_words = 1.5 if _named([column], _TEXT, nested=True) else 2.5
        length = fmean(map(_word_count, texts)) if texts else 0
        is_repetitive = len(texts) >= 20 and len(set(texts)) <= len(texts) / 5
        return length >= min_words + (1.5 if is_repetitive else 0)

    def holds_labels(self, column: str) -> bool:
        if self.is_constant(column) and not _named([column], f"{_CAPTION}|txt|value", nested=True):
            return True
        return bool(self.texts(column)) and not self.holds_sentences(column)

    def question(
        self, error: type[InputError], cause: str, role: str, first: Sequence[str] = ()
    ) -> InputError:
        """Return an error that shows the columns, starting with `first`, and says how to choose one."""
        shown = list(dict.fromkeys([*first, *self.values]))[:40]
        width = max(map(len, shown), default=0)
        lines = [f"{self.path}: {cause}. Its columns, with a value of each:"]
        lines += [f"  {column:{width}}  {_example(self.values[column])}" for column in shown]
        if self.reading.for_scores and role == "caption":
            lines.append(
                "Name the caption column with --caption-column NAME for results, "
                "or with --reference-column NAME for references."
            )
        elif self.reading.for_scores:
            lines.append(f"Call the {role} column `{role}`.")
        elif role == "context":
            lines.append("Add that column, or name the context columns with --context-column NAME.")
        else:
            option = f"--{role}-column NAME, or with dataset.{role}_column in the config"
            lines.append(f"Name the {role} column with {option}.")
        return error("\n".join(lines))


def _example(values: list[Any]) -> str:
    first = next(iter(leaves(values)), "")
    return "(a picture)" if isinstance(first, Embedded) else " ".join(str(first).split())[:70]


def _split_column(table: _Table) -> str | None:
    splits = _named(table.values, "split") or _named(table.values, "set|subset|partition")
    if not splits:
        for column, values in table.values.items():
            if values and "." not in column and all(str(x).strip().lower() in SPLIT_WORDS for x in values):
                splits.append(column)
    if len(splits) > 1:
        raise InputError(f"{table.path}: the split could be in any of {some_of(splits)}. Call one `split`.")
    return splits[0] if splits else None


# The image column


def _named_or_only_image_column(table: _Table, captions: list[str]) -> str:
    if table.reading.image_column:
        return table.column_called(table.reading.image_column, "image")
    return _image_column(table, [column for column in table.values if column not in captions])


def _image_column(table: _Table, columns: list[str]) -> str:
    """Return the one column that names the images. Columns that name the same images count as one."""
    usual = [c for nested in (False, True) for name in IMAGE_NAMES for c in _named(columns, name, nested)]
    candidates = _image_candidates(table, list(dict.fromkeys([*usual, *columns])), usual)
    if not candidates:
        raise table.question(NoCaptions, "no column names the images", "image")
    candidates = [c for c in candidates if not _named([c], _DERIVED_IMAGE)] or candidates

    groups: list[list[str]] = []
    for column in candidates:
        for group in groups:
            if all(_name_same_images(table, column, other) for other in group):
                group.append(column)
                break
        else:
            groups.append([column])
    # A column with a name such as `image` states what it holds, which `before` or `source.path` does not.
    stated = [group for group in groups if _named(group, "|".join(IMAGE_NAMES))]
    groups = stated or groups
    if len(groups) > 1:
        rivals = [group[0] for group in groups]
        raise table.question(InputError, f"the images could be in any of {some_of(rivals)}", "image", rivals)
    return _most_exact(table, groups[0])


def _image_candidates(table: _Table, columns: list[str], usual: list[str]) -> list[str]:
    """Return the columns with the strongest evidence that they name images, in the order of `columns`."""
    values = {column: leaves(table.values[column])[:SAMPLE_SIZE] for column in columns}
    pictures = [column for column in columns if any(isinstance(x, Embedded) for x in values[column])]
    if pictures:
        return pictures
    with_suffix, on_disk, partly_on_disk = [], [], []
    for column in columns:
        names = [plain_name(split_names(str(value))[0]) for value in values[column]]
        found = sum(map(table.reading.has_image, names))
        if 2 * sum(map(is_image, names)) > len(names):
            with_suffix.append(column)
            if found:
                partly_on_disk.append(column)
        if 2 * found > len(names):
            on_disk.append(column)
    # A row number matches `7.jpg` by accident, so it ranks below a column of file names that are missing.
    not_numbers = [c for c in on_disk if not all(str(value).isdigit() for value in values[c])]
    only_urls = all(is_url(str(values[column][0])) for column in with_suffix)
    return (
        [column for column in with_suffix if column in on_disk]
        or [column for column in on_disk if column in usual]
        or partly_on_disk
        or (not_numbers if with_suffix and only_urls else [])
        or with_suffix
        or usual[:1]
        or on_disk
        or _named(columns, "id")
    )


def _name_same_images(table: _Table, first: str, second: str) -> bool:
    """Return whether in every record one column's path ends in the other's, as `may/1.jpg` and `1.jpg` do."""
    compared = False
    for record in table.records:
        for one, other in zip(leaves(record.get(first)), leaves(record.get(second)), strict=False):
            if isinstance(one, Embedded) or isinstance(other, Embedded):
                return False
            parts = zip(_path_parts(str(one)), _path_parts(str(other)), strict=False)
            if any(mine != theirs for mine, theirs in parts):
                return False
            compared = True
    return compared


def _path_parts(name: str) -> list[str]:
    """Return the file's name and then its folders, innermost first. A web address has no local folders."""
    path = plain_name(name)
    folders = [] if is_url(name) else path.lower().split("/")[:-1]
    return [image_key(path), *filter(None, reversed(folders))]


def _most_exact(table: _Table, columns: list[str]) -> str:
    """Return the column to use among several that name the same images. A path wins over a bare file name."""
    if len(columns) == 1 or isinstance(leaves(table.values[columns[0]])[0], Embedded):
        return columns[0]
    names = {c: [str(x) for record in table.records for x in leaves(record.get(c))[:1]] for c in columns}
    find_files = cache(table.reading.find_files)  # one bare name may be in every record, and in every folder
    files = {column: list(map(find_files, names[column])) for column in columns}

    def exactness(column: str) -> tuple[bool, bool, int, bool]:
        is_path = any(len(_path_parts(name)) > 1 for name in names[column])
        return any(files[column]), not is_url(names[column][0]), len(names[column]), is_path

    best = max(columns, key=exactness)
    # If a column with a more usual name gives the very same result, its values stay the images' ids.
    distinct = len(set(names[best]))
    return next(c for c in columns if files[c] == files[best] and len(set(names[c])) == distinct)


# The caption columns


def _text_columns(table: _Table, columns: list[str], word_lists: list[str]) -> list[str]:
    """Return the columns that could hold captions: those with a name such as `text`, or with sentences."""
    filled = [column for column in columns if table.texts(column) and column not in word_lists]
    named, excluded = _named(filled, _TEXT, nested=True), _named(filled, _NEVER_CAPTION)
    found = [c for c in filled if c in named or (c not in excluded and table.holds_sentences(c))]
    if found and found == _named(found, _NO_HEADER):
        # Without a header, a short column may be the rest of a caption that holds an unquoted separator.
        found = [c for c in _named(filled, _NO_HEADER) if any(map(_word_count, table.texts(c)))]
    # A list of tokens beside the full text is not a second candidate.
    return found + [c for c in dict.fromkeys(word_lists) if not found or _named([c], _TEXT)]


def _caption_columns(table: _Table, image: str, candidates: list[str], columns: list[str]) -> list[str]:
    """Return the columns called `caption`, or else the only candidate, or else raise an error that asks."""
    if _named(candidates, _CAPTION) or (not candidates and _named(columns, _CAPTION)):
        return _named(columns, _CAPTION)
    named = _named(columns, _TEXT, nested=True)
    descriptions = _named(columns, f"{_CAPTION}|description")
    if candidates and descriptions and not set(named) & set(candidates):
        raise table.question(NoCaptions, f"{some_of(descriptions)} is empty", "caption", candidates)
    if not candidates:
        # A text column that holds no text is still returned, so that the error can name the bad value.
        if len(named) == 1 and (table.values[named[0]] or table.reading.for_scores):
            return named
        raise table.question(NoCaptions, "no column holds sentences", "caption")

    remaining = [column for column in candidates if not table.is_constant(column)] or candidates
    if _named(remaining, ".*description.*"):  # the name of a product or a painting is not its description
        remaining = [column for column in remaining if not _named([column], _TITLE, nested=True)]
    # `text 1` and `text 2` are two captions of the same kind, but `column 1` and `column 2` may be anything.
    kinds = {re.sub(r"[\W_\d]+", "", column.casefold()) for column in remaining}
    if len(kinds) == 1 and kinds != {"column"}:
        return remaining
    for column in remaining:
        if all(_repeats(table, other, column) for other in remaining if other != column):
            return [column]

    # If the table is not about this folder's images, another file may be read in its place.
    names = (plain_name(split_names(str(value))[0]) for value in leaves(table.values[image]))
    is_about_folder = any(isinstance(x, Embedded) for x in leaves(table.values[image]))
    error = InputError if is_about_folder or any(map(table.reading.has_image, names)) else NoCaptions
    raise table.question(error, f"the captions could be in any of {some_of(remaining)}", "caption", remaining)


def _repeats(table: _Table, copy: str, original: str) -> bool:
    """Return whether `copy` holds no text that `original` lacks in the same record."""
    return all(
        set(_texts(leaves(record.get(copy)))) <= set(_texts(leaves(record.get(original))))
        for record in table.records
    )


def _texts(values: list[Any]) -> list[str]:
    texts = (caption_text(value) for value in values if isinstance(value, str))
    return [text for text in texts if not is_empty(text)]


def _word_count(text: str) -> int:
    """Return the number of words near the start of the text. File names, dates and measurements have none."""
    parts = segment(text[:200]).split()
    words = sum(any(map(str.isalpha, part)) for part in parts)
    numbers = sum(any(map(str.isdigit, part)) for part in parts)
    is_data = len(parts) > 1 and 2 * numbers >= len(parts)
    return 0 if is_data or (is_image(text) and len(parts) < 8) else words


def _holds_word_lists(values: list[Any]) -> bool:
    if not all(isinstance(value, list) for value in values):
        return False
    texts = _texts(leaves(values)[:SAMPLE_SIZE])
    return bool(texts) and len(leaves(values)) >= 3 * len(values) and fmean(map(_word_count, texts)) < 1.2
