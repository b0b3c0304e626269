"""A user's own table of images and captions: a sheet, JSON, JSON Lines or Parquet. Kaggle's are such too."""

import ast
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from topicap.data.dataset import Caption, Split
from topicap.data.forms import coco, flickr, karpathy, records
from topicap.data.forms.columns import Columns, find_columns, names_an_image
from topicap.data.forms.glance import WORKBOOKS, may_hold_captions
from topicap.data.forms.sheets import Table, read_sheet
from topicap.data.names import posix
from topicap.data.source import OWN, SPLIT_WORDS, Entry, Form, Partition, Source, problem
from topicap.io.errors import InputError
from topicap.io.text import read_json, read_text

_PATTERN = re.compile(r"(?!~\$).+\.(csv|tsv|txt|json|jsonl|ndjson|parquet|xlsx?|ods|numbers)")
_SPLIT_WORD = re.compile(rf"(?<![a-z])({'|'.join(SPLIT_WORDS)})(?![a-z])")


def read(files: list[Path]) -> list[Source]:
    """Files named after splits, or lying in folders that are, make one dataset."""
    readable = [file for file in files if file.suffix.lower() not in WORKBOOKS]
    if not readable:
        raise InputError(f"{files[0]} is a workbook. Save its sheet as CSV beside it.")
    sources = [_read_file(file) for file in readable]
    but_for_splits = {_SPLIT_WORD.sub("", f"{file.parent.name}/{file.name}".lower()) for file in readable}
    one_a_folder = len({file.name for file in readable}) == 1
    belong_together = (one_a_folder or len(but_for_splits) == 1) and all(s.name == OWN for s in sources)
    return [_joined(sources, one_a_folder)] if len(sources) > 1 and belong_together else sources


def _joined(sources: list[Source], one_a_folder: bool) -> Source:
    """With a table in each folder, as Hugging Face has it, each names the files beside it."""
    partition, top = Partition(sources[0].origin, {}), os.path.commonpath([s.origin for s in sources])
    for source in sources:
        stated = source.partition.splits if source.partition else {}
        for entry in source.entries:
            split = stated.get(entry.name, _split_in(source.origin))
            if one_a_folder:
                entry.id = entry.name = posix(os.path.relpath(source.origin.parent / entry.name, top))
            if split:
                partition.add(entry.name, split)
    entries = [entry for source in sources for entry in source.entries]
    problems = [line for source in sources for line in source.problems]
    return Source(partition.origin, OWN, entries, partition if partition.splits else None, problems=problems)


def _split_in(file: Path) -> Split | None:
    word = _SPLIT_WORD.search(file.name.lower())
    return SPLIT_WORDS[word[1]] if word else SPLIT_WORDS.get(file.parent.name.lower())


def _read_file(path: Path) -> Source:
    suffix = path.suffix.lower()
    if suffix in (".txt", ".tsv") and flickr.is_token_file(read_text(path)):
        return flickr.read(path)
    if suffix != ".json":
        readers = {
            ".jsonl": records.read_json_lines,
            ".ndjson": records.read_json_lines,
            ".parquet": records.read_parquet,
        }
        return _source(path, readers.get(suffix, read_sheet)(path))
    try:
        document = read_json(path)
    except InputError as error:
        if "Extra data" not in str(error):
            raise
        return _source(path, records.read_json_lines(path))
    return from_json(path, document)


def from_json(path: Path, document: Any) -> Source:
    images = document.get("images") if isinstance(document, dict) else None
    if images and "annotations" in document:
        return coco.from_documents([path], [document])
    if isinstance(images, list) and images and isinstance(images[0], dict) and "sentences" in images[0]:
        return karpathy.from_document(path, document)
    return _source(path, records.from_json(path, document))


def _source(path: Path, table: Table) -> Source:
    if not table.rows:
        raise InputError(f"{path} holds no captions")
    columns = find_columns(path, table.header, [row for _, row in table.rows])
    entries: dict[str, Entry] = {}
    partition = Partition(path, {})
    for place, row in table.rows:
        try:
            name, texts, split = _read_row(row, columns)
        except ValueError as error:
            raise InputError(f"{path}, {place}: {error}") from None
        captions = [Caption(text) for text in texts]
        entries.setdefault(name, Entry(name, name)).captions += captions
        if split:
            partition.add(name, split)
    problems = problem("columns that are not read as captions", columns.passed_over)
    return Source(
        path, OWN, list(entries.values()), partition if partition.splits else None, problems=problems
    )


def _read_row(row: list[Any], columns: Columns) -> tuple[str, list[str], Split | None]:
    def cell(at: int | None) -> Any:
        return row[at] if at is not None and at < len(row) else None

    name = cell(columns.image)
    name = name.get("path") if isinstance(name, dict) else name
    if type(name) not in (str, int) or not str(name).strip():
        raise ValueError("no image is named. Give the file's name on every row.")
    if len(row) <= min(columns.captions) and not names_an_image(name):
        raise ValueError(f"expected a file's name and a caption, but found only {str(name)[:60]!r}")
    word = str(cell(columns.split) or "").strip()
    if word and word.lower() not in SPLIT_WORDS:
        raise ValueError(f"the split is {word[:40]!r}, and should be train, val or test")
    texts = [text for at in columns.captions for text in _texts(cell(at))]
    return posix(str(name)), texts or [""], SPLIT_WORDS.get(word.lower())


def _texts(cell: Any) -> list[str]:
    """One caption or a list of them, which a sheet may hold as its printed form."""
    if isinstance(cell, str) and re.fullmatch(r"""\[\s*['"].*['"]\s*\]""", cell, re.DOTALL):
        with suppress(ValueError, SyntaxError, MemoryError, RecursionError):
            cell = ast.literal_eval(cell)
    texts = cell if isinstance(cell, list) else [cell]
    if wrong := [text for text in texts if text is not None and not isinstance(text, str)]:
        raise ValueError(f"a caption should be text, not {str(wrong[0])[:60]}")
    return [text.strip() for text in texts if text]


FORM = Form("captions.csv with the columns image and caption", _PATTERN, read, may_hold_captions)
