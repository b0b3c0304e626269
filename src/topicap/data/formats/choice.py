"""Choosing the columns of a user's records that hold the image, its captions and its split."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from topicap.data.captions import is_empty
from topicap.data.embedded import Embedded
from topicap.data.names import is_image, plain_name
from topicap.data.source import SPLIT_WORDS, NoCaptions, Reading
from topicap.io.errors import InputError, some_of
from topicap.text.unspaced import segment

Record = dict[str, Any]  # by column; a nested one is called `outer.inner`. An empty value is None
# Where there are several, the earliest is taken.
IMAGE_NAMES = (
    *("imagepath", "imgpath", "filepath", "path", "filename", "imagefilename", "imagefile", "imagename"),
    *("imgname", "file", "image", "images", "img", "photo", "picture", "imageid", "imgid"),
)
_CAPTION = r"captions?(str)?\d*"
_LIKE_CAPTION = r"(captions?(str)?|texts?|sentences?|raw|descriptions?|comment|alt(text)?|value|txt)\d*"
_NOT_CAPTION = (
    r".*(label|class|category|categories|tag|keyword|question|licen[cs]e|author|credit|copyright)s?"
)
_NO_HEADER = r"column\d+"
_SAMPLE = 1000  # the values of a column by which it is judged


@dataclass(frozen=True)
class Columns:
    image: str
    captions: list[str]
    split: str | None
    group: str | None
    word_lists: list[str]  # those of `captions` in which a list is one caption's words
    left_out: list[str]  # others that may be meant as captions
    labels: list[str]  # those of `captions` that look like labels


def _named(columns: Iterable[str], pattern: str, nested: bool = False) -> list[str]:
    """In any case and without punctuation. With `nested`, by the innermost part of the name."""
    names = {column: column.rpartition(".")[2] if nested else column for column in columns}
    return [c for c, name in names.items() if re.fullmatch(pattern, re.sub(r"[\W_]+", "", name.casefold()))]


def is_header(cells: Sequence[str], reading: Reading, images: Sequence[str] = (*IMAGE_NAMES, "id")) -> bool:
    """Whether it has a column that the user named, or names an image and a caption in words that we know."""
    asked = {name.casefold() for name in (reading.image_column or "", *reading.caption_columns) if name}
    if len(cells) > 1 and not asked.isdisjoint(cell.casefold() for cell in cells):
        return True
    return bool(_named(cells, "|".join(images)) and _named(cells, _LIKE_CAPTION))


def leaves(value: Any) -> list[Any]:
    if isinstance(value, list):
        return [leaf for inner in value for leaf in leaves(inner)]
    return [] if value is None else [value]


def choose(path: Path, records: Sequence[Record], reading: Reading) -> Columns:
    """What the user named, or else what the names and the values leave no doubt about."""
    table = _Table(path, records, reading.for_scores)
    asked = [table.asked("caption", name) for name in reading.caption_columns]
    image = (
        table.asked("image", reading.image_column) if reading.image_column else _image(table, reading, asked)
    )
    split = None if reading.for_scores else _split(table)
    others = {column: values for column, values in table.values.items() if column not in (image, split)}
    named = _named(others, _LIKE_CAPTION) or _named(others, _LIKE_CAPTION, nested=True)
    # In `{image: [...]}` and in a text file, single words are more likely tags than a sentence.
    may_be_words = [column for column in named if column not in ("value", "txt")]
    may_be_words += asked + _named(others, "tokens", nested=True)
    lists = [column for column in may_be_words if _holds_word_lists(table.values[column])]

    def has_sentences(column: str) -> bool:
        return column in lists or _are_sentences(table.values[column], 1.5 if column in named else 2.5)

    unfit = {*named, *_named(others, _NOT_CAPTION)}
    likely = named + [column for column in others if column not in unfit and has_sentences(column)]
    if likely and likely == _named(likely, _NO_HEADER):  # a short column may then be the rest of a caption
        likely = [c for c in _named(others, _NO_HEADER) if any(map(_length, _texts(others[c])))]
    captions = asked or _named(named, _CAPTION)
    captions = captions or table.one_kind(_named(named, _CAPTION, nested=True) or named or likely)
    labels = [c for c in captions if not asked and _texts(others[c]) and not has_sentences(c)]
    if labels == captions and not (reading.for_scores or _named(captions, _CAPTION, nested=True)):
        cause = f"{some_of(labels)} holds labels or single words, not sentences"
        raise table.doubt(NoCaptions, cause, "caption")
    left_out = [column for column in likely if column not in captions and others[column]]
    group = table.asked("group", reading.group_column) if reading.group_column else None
    return Columns(image, captions, split, group, lists, left_out, labels)


class _Table:
    def __init__(self, path: Path, records: Sequence[Record], for_scores: bool) -> None:
        self.path, self.for_scores = path, for_scores
        self.values: dict[str, list[Any]] = defaultdict(list)
        for record in records:
            for column, value in record.items():
                if len(values := self.values[column]) < _SAMPLE and value is not None:
                    values.append(value)

    def asked(self, what: str, name: str) -> str:
        for spelling in (name.strip().casefold(), f"column {name}"):
            if found := [column for column in self.values if column.casefold() == spelling]:
                return found[0]
        raise self.doubt(NoCaptions, f"there is no column {name!r}", what)

    def one_kind(self, columns: list[str]) -> list[str]:
        """`text 1` and `text 2` are one kind. `text` and `description` are two, as are unnamed columns."""
        if not columns:
            raise self.doubt(NoCaptions, "no column holds sentences", "caption")
        kinds = {re.sub(r"[\W_\d]+$", "", column.casefold()) for column in columns}
        if len(columns) > 1 and (len(kinds) > 1 or kinds == {"column"}):
            raise self.doubt(InputError, f"the captions could be in any of {some_of(columns)}", "caption")
        return columns

    def doubt(self, kind: type[InputError], cause: str, what: str) -> InputError:
        samples = {column: _sample(values) for column, values in list(self.values.items())[:40]}
        lines = [f"  {column:{max(map(len, samples))}}  {sample}" for column, sample in samples.items()]
        advice = (
            f"Name the {what} column with --{what}-column NAME, or with dataset.{what}_column in the config."
        )
        advice = f"Call the {what} column `{what}`." if self.for_scores else advice
        return kind("\n".join([f"{self.path}: {cause}. Its columns, with a value of each:", *lines, advice]))


def _split(table: _Table) -> str | None:
    words = {c: {str(x).strip().lower() for x in v} for c, v in table.values.items() if v and "." not in c}
    splits = _named(table.values, "split") or _named(table.values, "set|subset|partition")
    splits = splits or [column for column in words if words[column] <= SPLIT_WORDS.keys()]
    if len(splits) > 1:
        raise InputError(f"{table.path}: the split could be in any of {some_of(splits)}. Call one `split`.")
    return splits[0] if splits else None


def _sample(values: list[Any]) -> str:
    first = next(iter(leaves(values)), "")
    return "(a picture)" if isinstance(first, Embedded) else " ".join(str(first).split())[:70]


def _image(table: _Table, reading: Reading, captions: list[str]) -> str:
    """File names come before names without a suffix, and those that have files before those that do not."""
    values = {column: leaves(v)[:_SAMPLE] for column, v in table.values.items() if column not in captions}
    names = {c: [plain_name(str(x)) for x in v if len(str(x)) < 2000] for c, v in values.items()}
    named = [c for nested in (False, True) for name in IMAGE_NAMES for c in _named(values, name, nested)]
    pictures = [column for column in values if any(isinstance(x, Embedded) for x in values[column])]
    files = [column for column in values if 2 * sum(map(is_image, names[column])) > len(values[column])]
    held = [
        column for column in values if 2 * sum(map(reading.has_image, names[column])) > len(values[column])
    ]
    best = [column for column in files if column in held] or [column for column in held if column in named]
    for columns in (pictures, best, files, named[:1], held, _named(values, "id")):
        if len(columns := [column for column in named if column in columns][:1] or columns) > 1:
            raise table.doubt(InputError, f"the images could be in any of {some_of(columns)}", "image")
        if columns:
            return columns[0]
    raise table.doubt(NoCaptions, "no column names the images", "image")


def _texts(values: list[Any]) -> list[str]:
    return [text for text in leaves(values)[:_SAMPLE] if isinstance(text, str) and not is_empty(text)]


def _length(text: str) -> int:
    """In words, not counting numbers."""
    return sum(any(map(str.isalpha, word)) for word in segment(text[:200]).split())


def _are_sentences(values: list[Any], least_words: float) -> bool:
    """Labels are single words, or a few short phrases that come again and again."""
    texts = _texts(values)
    length = fmean(map(_length, texts)) if texts else 0
    return length >= least_words and not (
        length < least_words + 1.5 and len(texts) >= 20 and len(set(texts)) <= len(texts) / 5
    )


def _holds_word_lists(values: list[Any]) -> bool:
    texts = _texts(values)
    if not texts or not all(isinstance(value, list) for value in values):
        return False
    return len(leaves(values)) >= 3 * len(values) and fmean(map(_length, texts)) < 1.2
