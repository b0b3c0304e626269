"""A user's own table of images and captions, in any format. Kaggle's and Hugging Face's are such too."""

import os
import re
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

from topicap.data.captions import is_empty
from topicap.data.dataset import Caption, Split
from topicap.data.embedded import Embedded
from topicap.data.formats import coco, flickr, karpathy, records, sheets
from topicap.data.formats.choice import Columns, Record, choose, leaves
from topicap.data.formats.fields import FLAGGED, FLAGS, group_label, is_absent, is_set
from topicap.data.formats.glance import looks_like_captions
from topicap.data.names import IMAGE_NAME, image_key, posix
from topicap.data.source import OWN, SPLIT_WORDS, Entry, Form, NoCaptions, Partition, Reading, Source, problem
from topicap.io.errors import InputError, some_of
from topicap.io.text import parse_json

_PATTERN = re.compile(
    rf"(?!~\$).+(\.(csv|tsv|txt|json|jsonl|ndjson|parquet)|{'|'.join(map(re.escape, sheets.WORKBOOKS))})"
)
_SPLIT_WORD = re.compile(rf"(?<![a-z])({'|'.join(SPLIT_WORDS)})(?![a-z])")
_SHARD = re.compile(r"(\d+-of-\d+(-[0-9a-f]+)?|\b\d{4,5})(?=\.parquet$)")
_NUMBERED = re.compile(rf"({IMAGE_NAME})#\d+$")  # as in Flickr's token files


def read(files: list[Path], reading: Reading) -> list[Source]:
    """Files that differ only in their split, their shard or their folder make one dataset.

    A workbook is passed over if it holds the same captions as the other files, which are then its export.
    """
    sources: list[Source] = []
    refusals: list[NoCaptions] = []
    for file in sorted(files, key=_is_workbook):
        if _is_workbook(file) and sources and not _is_workbook(sources[0].origin):
            _check_workbook_agrees(file, sources, reading)
            continue
        try:
            sources.append(read_file(file, reading))
        except NoCaptions as refusal:
            refusals.append(refusal)
    if not sources:
        raise refusals[0]
    read = [source.origin for source in sources]
    alike = {_SHARD.sub("", _SPLIT_WORD.sub("", f"{file.parent.name}/{file.name}".lower())) for file in read}
    one_a_folder = len({file.name for file in read}) == 1
    if len(sources) > 1 and (one_a_folder or len(alike) == 1):
        sources = [_joined(sources, one_a_folder)]
    unread = problem("tables that are not read", [file.name for file in files if file not in read])
    return [replace(source, problems=[*source.problems, *unread]) for source in sources]


def _is_workbook(file: Path) -> bool:
    return file.suffix.lower() in sheets.WORKBOOKS


def _check_workbook_agrees(file: Path, others: list[Source], reading: Reading) -> None:
    """Stop if the workbook may hold corrections that the other files lack, or the other way round."""
    advice = "Move the one that is out of date elsewhere, or give the path of the right one as the dataset."
    namesakes = [other for other in others if other.origin.with_suffix("") == file.with_suffix("")]
    try:
        workbook = _contents([read_file(file, reading)])
    except NoCaptions as error:
        for other in namesakes:
            if file.stat().st_mtime > other.origin.stat().st_mtime:
                raise InputError(
                    f"{file} was saved after {other.origin.name}, and may hold corrections. {advice}\n{error}"
                ) from error
        return
    except InputError as error:
        raise InputError(
            f"{file} may hold corrections to {others[0].origin.name}, and cannot be compared with it. "
            f"{advice}\n{error}"
        ) from error
    if workbook == _contents(others) or any(workbook == _contents([other]) for other in others):
        return
    rivals = namesakes or others
    sheet, names = _contents(rivals), some_of([other.origin.name for other in rivals])
    differing = sorted(key for key in sheet.keys() | workbook.keys() if sheet.get(key) != workbook.get(key))
    in_sheet, in_workbook = (
        some_of(found.get(differing[0], []), 2) or "nothing" for found in (sheet, workbook)
    )
    raise InputError(
        f"{file.parent}: {names} and {file.name} disagree about {len(differing):,} of the images. "
        f"For {differing[0]}, the first has {in_sheet} and the second has {in_workbook}. {advice}"
    )


def _contents(sources: list[Source]) -> dict[str, list[str]]:
    """Return each image's captions, quoted and sorted, in a form in which two files can be compared."""
    contents: dict[str, list[str]] = defaultdict(list)
    for source in sources:
        for entry in source.entries:
            texts = (" ".join(caption.text.split()) for caption in entry.captions)
            contents[image_key(entry.name)] += [repr(text) for text in texts if not is_empty(text)]
    return {key: sorted(texts) for key, texts in contents.items() if texts}


def _joined(sources: list[Source], one_a_folder: bool) -> Source:
    """With a table in each folder, as Hugging Face has it, each names the files beside it."""
    first, top = sources[0], os.path.commonpath([source.origin for source in sources])
    partition, entries = Partition(first.origin, {}), dict[str, Entry]()
    ids_repeat = max(Counter(entry.id for source in sources for entry in source.entries).values()) > 1
    for source in sources:
        stated = source.partition.splits if source.partition else {}
        for entry in source.entries:
            split, known_by_name = stated.get(entry.name, _split_in(source.origin)), entry.id == entry.name
            if one_a_folder or entry.embedded:
                entry.name, entry.folder = posix(os.path.relpath(source.origin.parent / entry.name, top)), ""
            if known_by_name or ids_repeat:
                entry.id = entry.name
            if split:
                partition.add(entry.name, split)
            if (earlier := entries.setdefault(entry.name, entry)) is not entry:
                earlier.captions += entry.captions
                earlier.groups += entry.groups
    problems = list(dict.fromkeys(line for source in sources for line in source.problems))
    return replace(
        first,
        entries=list(entries.values()),
        partition=partition if partition.splits else None,
        problems=problems,
    )


def _split_in(file: Path) -> Split | None:
    word = _SPLIT_WORD.search(file.name.lower())
    return SPLIT_WORDS[word[1]] if word else SPLIT_WORDS.get(file.parent.name.lower())


def read_file(path: Path, reading: Reading) -> Source:
    found = read_records(path, reading)
    return found if isinstance(found, Source) else from_records(path, found, reading)


def read_records(path: Path, reading: Reading) -> records.Records | Source:
    """A file in COCO's, Karpathy's or Flickr's format is read as that, under any name."""
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        return records.read_parquet(path)
    if suffix in sheets.WORKBOOKS:
        return sheets.read_workbook(path, reading)
    text = reading.text(path)
    if suffix not in (".json", ".jsonl", ".ndjson") and not re.match(r'\s*(\[\s*)?\{\s*"', text):
        return (
            flickr.from_text(path, text)
            if flickr.is_token_file(text)
            else sheets.from_text(path, text, reading)
        )
    if re.match(r"\s*\{.*\}[ \t]*\n\s*\{", text) or (
        suffix in (".jsonl", ".ndjson") and text.lstrip()[:1] != "["
    ):
        return records.from_json_lines(path, text)
    document = parse_json(text, path)
    images = document.get("images") if isinstance(document, dict) else None
    if images and isinstance(images, list) and isinstance(images[0], dict):
        if "annotations" in document:
            return coco.from_documents([path], [document], reading)
        if {"filename", "sentences"} <= images[0].keys() and not (
            reading.caption_columns or reading.image_column
        ):
            return karpathy.from_document(path, document)
    return records.from_json(path, document)


def from_records(
    path: Path, found: records.Records, reading: Reading, names_are_files: bool = False
) -> Source:
    if not found:
        raise NoCaptions(f"{path} holds no captions")
    columns = choose(path, [record for _, record in found], reading)
    entries: dict[str, Entry] = {}
    partition, flagged, shared = Partition(path, {}), [], []
    for place, record in found:
        try:
            images, texts, split = _images(record, columns), _texts(record, columns), _split(record, columns)
        except ValueError as error:
            raise InputError(f"{path}, {place}: {error}") from None
        groups = [f"{path}, {place}"] if len(images) > 1 else []
        if columns.group:
            groups += [label for value in leaves(record.get(columns.group)) for label in group_label(value)]
        for image in images:
            if isinstance(image, Embedded):
                name, address = image.address.relative_to(path.parent).as_posix(), image.address
            else:
                name, address = image if names_are_files else _NUMBERED.sub(r"\1", posix(image)), None
            entry = entries.setdefault(name, Entry(name, name, embedded=address))
            entry.captions += [Caption(text) for text in texts or [""] if text is not None]
            entry.groups += tuple(label for label in groups if label not in entry.groups)
            flagged += [name] * texts.count(None)
            shared += [name] * (len(images) > 1)
            if split:
                partition.add(name, split)
    problems = [
        *problem("columns that are not read as captions", columns.left_out),
        *problem("caption columns that hold labels or single words", columns.labels),
        *problem("images that share their captions with another", shared),
        *problem(FLAGGED, flagged),
    ]
    given = partition if partition.splits else None
    return Source(
        path, OWN, list(entries.values()), given, False, problems, columns.image, tuple(columns.captions)
    )


def _images(record: Record, columns: Columns) -> list[str | Embedded]:
    """42, 42.0 and "42" are the same name."""
    images = [
        int(x) if isinstance(x, float) and x.is_integer() else x for x in leaves(record.get(columns.image))
    ]
    if not images or not all(str(image).strip() for image in images):
        raise ValueError(
            f"no image is named under {columns.image!r}. Give the file's name with every caption."
        )
    if wrong := [image for image in images if type(image) not in (str, int, Embedded)]:
        raise ValueError(f"an image should be a name or a whole number, not {str(wrong[0])[:60]}")
    return [image if isinstance(image, Embedded) else str(image) for image in images]


def _split(record: Record, columns: Columns) -> Split | None:
    word = str(record.get(columns.split or "") or "").strip()
    if word and word.lower() not in SPLIT_WORDS:
        raise ValueError(f"the split is {word[:40]!r}, and should be train, val or test")
    return SPLIT_WORDS.get(word.lower())


def _texts(record: Record, columns: Columns) -> list[str | None]:
    """The record's captions, with None for each that is flagged."""
    texts: list[str | None] = []
    for column in columns.captions:
        value: Any = record.get(column)
        if column in columns.word_lists and value:
            lists = value if isinstance(value[0], list) else [value]
            value = [" ".join(map(str, leaves(words))) for words in lists]
        flags = [record.get(column[: column.rfind(".") + 1] + flag) for flag in FLAGS]
        for at, inner in enumerate(value if isinstance(value, list) else [value]):
            is_flagged = any(is_set(f[at] if isinstance(f, list) and at < len(f) else f) for f in flags if f)
            for text in leaves(inner):
                if not isinstance(text, str) and not is_absent(text):
                    raise ValueError(f"a caption should be text, not {str(text)[:60]}")
                texts += [] if is_absent(text) else [None if is_flagged else text.strip()]
    return texts


FORM = Form("captions.csv with the columns image and caption", _PATTERN, read, looks_like_captions)
