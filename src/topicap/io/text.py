"""Reading users' text files, however their editor saved them."""

import json
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import chardet

from topicap.io.errors import InputError

MOST_LEVELS = 64
# The first two write other scripts in ASCII, so a plain `~{` or `+` would be taken for them. English with
# a few accents and curly quotes would be taken for the others.
_UNLIKELY = ("hz", "utf-7", "mac-cyrillic", "mac-greek", "mac-iceland", "mac-latin2", "mac-turkish")


class Text(NamedTuple):
    content: str  # with `\n` line ends
    encoding: str


def decode_file(path: Path, encoding: str | None = None) -> Text:
    """A file's text, in the given encoding or else the one that chardet finds."""
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from error
    encoding = (
        encoding or chardet.detect(raw, max_bytes=len(raw) + 1, exclude_encodings=_UNLIKELY)["encoding"]
    )
    if not encoding:
        raise InputError(f"{path} is damaged, or is not text.")
    try:
        text = raw.decode(encoding).removeprefix("\ufeff")
    except UnicodeError as error:
        line = raw.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(f"{path}, line {line}: the text is damaged, or is not in {encoding}.") from error
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{path}, line {line}: a NUL byte. The file is damaged, or is not text.")
    return Text(text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text, encoding)


def read_text(path: Path) -> str:
    return decode_file(path).content


def read_json(path: Path) -> Any:
    return parse_json(read_text(path), path)


def parse_json(text: str, path: Path, first_line: int = 1) -> Any:
    if not text or text.isspace():
        raise InputError(f"{path} is empty")
    try:
        document = json.loads(text, object_pairs_hook=_without_repeats)
        _limit_nesting(document)
        return document
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        if error.pos >= len(text.rstrip()) or cause == "Unterminated string":
            cause = "the file ends too soon, as after an interrupted download"
        raise InputError(
            f"{path}, line {first_line + error.lineno - 1}, column {error.colno}: not valid JSON ({cause})"
        ) from error
    except RecursionError:
        raise InputError(
            f"{path} is nested more than {MOST_LEVELS} levels deep, which is the limit"
        ) from None
    except ValueError as error:
        raise InputError(f"{path} cannot be read as JSON: {error}") from error


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs) and (lost := [key for key, value in pairs if found[key] != value]):
        raise ValueError(f'an object has "{lost[0]}" twice. Give several captions as a list.')
    return found


def _limit_nesting(document: Any) -> None:
    level = [document] if type(document) in (dict, list) else []
    for _ in range(MOST_LEVELS):
        inner = chain.from_iterable(outer.values() if type(outer) is dict else outer for outer in level)
        if not (level := [value for value in inner if type(value) is dict or type(value) is list]):
            return
    raise RecursionError
