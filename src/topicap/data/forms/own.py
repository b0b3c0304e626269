"""A user's own table of images and captions: a sheet, JSON, JSON Lines or Parquet. Kaggle's are such too."""

import ast
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from topicap.data.dataset import Caption, Split
from topicap.data.forms import coco, karpathy, records
from topicap.data.forms.columns import Columns, find_columns, is_header, names_an_image
from topicap.data.forms.sheets import Table, read_sheet
from topicap.data.names import IMAGE_NAME, posix
from topicap.data.source import OWN, SPLIT_WORDS, Entry, Form, Partition, Source, problem
from topicap.data.text_files import read_json
from topicap.data.tokens import tokenize
from topicap.errors import InputError

WORKBOOKS = (".xlsx", ".xls", ".ods", ".numbers")
_PATTERN = re.compile(r"(?!~\$).+\.(csv|tsv|txt|json|jsonl|ndjson|parquet|xlsx?|ods|numbers)")


def read(files: list[Path]) -> Iterator[Source]:
    """Files named after splits, or lying in folders that are, make one dataset."""
    readable = [file for file in files if file.suffix.lower() not in WORKBOOKS]
    if not readable:
        raise InputError(f"{files[0]} is a workbook. Save its sheet as CSV beside it.")
    sources = [_read_file(file) for file in readable]
    alike = {(re.sub(_SPLIT_IN_A_PATH, "", f"{file.parent.name}/{file.name}".lower())) for file in readable}
    per_folder = len({file.name for file in readable}) == 1
    if not (per_folder or len(alike) == 1) or not all(source.name == OWN for source in sources):
        yield from sources
        return
    partition = Partition(readable[0], {})
    for file, source in zip(readable, sources, strict=True):
        split, own = (
            _split_in(file) if len(readable) > 1 else None,
            source.partition.splits if source.partition else {},
        )
        for entry in source.entries:
            name = entry.name
            if (
                len(readable) > 1 and per_folder
            ):  # as Hugging Face has it: each table names the files beside it
                entry.id = entry.name = Path(
                    os.path.relpath(file.parent / name, os.path.commonpath(readable))
                ).as_posix()
            if found := own.get(name, split):
                partition.add(entry.name, found)
    entries = [entry for source in sources for entry in source.entries]
    problems = [line for source in sources for line in source.problems]
    yield Source(readable[0], OWN, entries, partition if partition.splits else None, problems=problems)


_SPLIT_IN_A_PATH = re.compile(rf"(?<![a-z])({'|'.join(SPLIT_WORDS)})(?![a-z])")


def _split_in(file: Path) -> Split | None:
    word = _SPLIT_IN_A_PATH.search(file.name.lower())
    return SPLIT_WORDS[word[1]] if word else SPLIT_WORDS.get(file.parent.name.lower())


def _read_file(path: Path) -> Source:
    suffix = path.suffix.lower()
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
    if isinstance(document, dict) and {"images", "annotations"} <= document.keys():
        return next(coco.read([path]))
    if isinstance(document, dict) and karpathy.FORM.confirm(path):
        return karpathy.read(path)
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
        captions = [Caption(text, tuple(tokenize(text))) for text in texts]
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


def _may_hold_captions(path: Path) -> bool:
    """A quick look at its start. A split list names images and nothing else, and a sidecar names none."""
    suffix = path.suffix.lower()
    if suffix in (".parquet", *WORKBOOKS):
        return True
    try:
        with path.open("rb") as file:
            start = file.read(16_384).replace(b"\0", b"").decode("utf-8", "ignore").replace("\r", "\n")
    except OSError:
        return False
    if suffix in (".jsonl", ".ndjson"):
        return bool(re.search(IMAGE_NAME, start))
    if suffix == ".json":
        has_captions = re.search(
            r'(?i)"\s*(captions?|text|description|sentences|annotations|images)\s*"\s*:', start
        )
        return bool(
            re.search(rf'{IMAGE_NAME}"\s*:\s*[\[{{]?\s*"', start)
            or (has_captions and re.search(IMAGE_NAME, start))
        )
    beside_text = rf"{IMAGE_NAME}\"? *[,;|\t][^\n]*[^\W\d_]|[^\W\d_][^\n]*[,;|\t][^\n]*{IMAGE_NAME}"
    lines = [line[:500] for line in start.split("\n")[:50]]
    return any(
        re.search(beside_text, line) or is_header(re.split(r"[,;|\t:]", line))
        for line in lines
        if re.search(r"[,;|\t]", line)
    )


FORM = Form("captions.csv with the columns image and caption", _PATTERN, read, _may_hold_captions)
