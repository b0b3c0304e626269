"""Reading users' text files, however their editor saved them."""

import codecs
import json
import re
from itertools import chain
from pathlib import Path
from typing import Any

from topicap.io.errors import InputError

MOST_LEVELS = 64
# UTF-32's little-endian mark begins with UTF-16's, so it is tried first.
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}


def read_text(path: Path) -> str:
    """Return a file's text with `\\n` line ends, from UTF-8, UTF-16, UTF-32 or Windows-1252."""
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from error
    try:
        text = _decode(raw)
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise InputError(
            f"{path}, line {line}: the text is damaged or its encoding is unknown. Save it as UTF-8."
        ) from error
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{path}, line {line}: a NUL byte. The file is damaged, or is not text.")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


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


def _decode(raw: bytes) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if raw.startswith(mark):
            return raw.decode(encoding)
    if raw[:4].count(0) == 2 and raw[0:1] != raw[1:2]:  # unmarked UTF-16 that opens with ASCII
        return raw.decode("utf-16-le" if raw[0] else "utf-16-be")
    try:
        return raw.decode("utf-8")
    except UnicodeDecodeError:
        if not raw.decode("utf-8", "ignore").isascii():  # damaged UTF-8, which Windows-1252 would garble
            raise
        text = raw.decode("cp1252")
        if len(re.findall(r"[^\x00-\x7f]{4}", text)) > 2:  # another script: Western words have no such runs
            raise
        return text
