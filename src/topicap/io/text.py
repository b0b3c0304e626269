"""Reading text and JSON files, whatever their encoding and line endings."""

import json
import re
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import chardet

from topicap.io.errors import InputError

MAX_JSON_DEPTH = 64

# The encodings that chardet may not choose. They were selected by measuring (see docs/datasets.md). Keep the
# list short, because a file that really is in one of them is misread unless the user names its encoding.
_EXCLUDED_ENCODINGS = (
    *("hz", "utf-7"),  # these write other scripts in ASCII, so a plain `~{` or `+` would select them
    *("cp273", "cp424", "cp500", "cp875", "cp1026", "cp1140"),  # mainframes
    # Rare encodings that are nearly the same as a common one, and would be chosen in its place.
    *("cp437", "cp775", "cp856", "cp857", "cp858", "cp860", "cp861", "cp863", "cp865", "cp1006", "cp1125"),
    *("iso8859-3", "iso8859-4", "iso8859-10", "iso8859-14", "iso8859-16"),
    *("mac-greek", "mac-iceland", "mac-latin2", "mac-turkish"),
    *("hp-roman8", "johab", "koi8-t", "kz1048", "ptcp154"),
)
_NON_LATIN_LANGUAGES = {
    *("be", "bg", "kk", "mk", "ru", "sr", "tg", "uk"),  # Cyrillic
    *("ar", "el", "fa", "he", "ja", "ko", "th", "ur", "zh"),
}
_MAX_ENCODINGS_SHOWN = 8
_CONTROL_CHARACTER = re.compile(r"[\x80-\x9f]")
_WORD_BEYOND_ASCII = re.compile(rb"[A-Za-z]{0,20}[\x80-\xff][A-Za-z\x80-\xff]{0,20}")
_NAME_THE_ENCODING = "Give the right one with --encoding (dataset.encoding in a config), or save it as UTF-8."
_SAVE_AS_UTF8 = "Save it as UTF-8."


class Text(NamedTuple):
    content: str  # with `\n` line endings
    encoding: str


def decode_file(path: Path, encoding: str | None = None) -> Text:
    """Read a user's file of captions, and return its text and its encoding.

    `encoding` is the value of `--encoding` or `dataset.encoding`. It does not apply to a file in UTF-8, so a
    file that topicap wrote can be read together with one from Excel. Without it, chardet finds the encoding,
    and an `InputError` asks for the option if chardet is unsure.
    """
    return _decode(path, encoding, advice=_NAME_THE_ENCODING)


def read_text(path: Path) -> str:
    """Return the text of a user's file that no encoding option applies to, such as a config."""
    return _decode(path, None, advice=_SAVE_AS_UTF8).content


def read_json(path: Path) -> Any:
    """Return the value in a JSON file that topicap wrote, which is always in UTF-8."""
    return parse_json(_to_text(_read_bytes(path), "utf-8", path), path)


def _decode(path: Path, encoding: str | None, advice: str) -> Text:
    raw = _read_bytes(path)
    ranking = _ranking(raw)
    best = ranking[0]["encoding"]
    if encoding and not (best or "").lower().startswith("utf-8"):
        return Text(_to_text(raw, encoding, path), encoding)
    if not best:
        raise InputError(f"{path} is damaged, or is not text.")

    if _is_unsure(raw, ranking) and not _words_confirm_windows_1252(raw, best):
        plausible = _alternatives(raw, ranking, min_share=0.25)[:_MAX_ENCODINGS_SHOWN]
        raise InputError(_doubt(path, raw, plausible, advice))
    return Text(_to_text(raw, best, path), best)


def _ranking(raw: bytes, **options: Any) -> list[chardet.DetectionDict]:
    return chardet.detect_all(
        raw, ignore_threshold=True, max_bytes=len(raw) + 1, exclude_encodings=_EXCLUDED_ENCODINGS, **options
    )


def _words_confirm_windows_1252(raw: bytes, best: str) -> bool:
    """Return whether chardet reads the file as Windows-1252, and also its accented words taken alone.

    Its model of English knows no accents, so an English file with `café` ties with Mac Roman. Without the
    English around it, `café` is judged as French.
    """
    words = b" ".join(dict.fromkeys(_WORD_BEYOND_ASCII.findall(raw)))
    choices = _alternatives(words, _ranking(words, no_match_encoding=None), min_share=0.75)
    if len(choices) != 1 or not choices[0]:
        return False
    return len({words.decode(name, "replace") for name in ("cp1252", best, choices[0])}) == 1


def _is_unsure(raw: bytes, ranking: Sequence[chardet.DetectionDict]) -> bool:
    """Return whether chardet's ranking leaves the text in doubt.

    Its confidence in Latin text is below its own threshold even when it is right, so there only a tie counts.
    In any other script a low confidence is a warning, as when Italian `è` is taken for Russian `и`.
    A near tie also counts if it is with Windows-1252, which is by far the most common of these encodings.
    """
    first = ranking[0]
    windows = [guess for guess in ranking if guess["encoding"] == "Windows-1252"]
    if len(_alternatives(raw, [first, *windows], min_share=0.9)) > 1:
        return True
    is_weak = first["language"] in _NON_LATIN_LANGUAGES and first["confidence"] <= chardet.MINIMUM_THRESHOLD
    return len(_alternatives(raw, ranking, min_share=0.5 if is_weak else 1.0)) > 1


def _alternatives(raw: bytes, ranking: Sequence[chardet.DetectionDict], min_share: float) -> list[str]:
    """Return chardet's first choice, and the encodings that get at least `min_share` of its confidence.

    An encoding is left out if it gives the same text as an earlier one, or gives control characters.
    """
    threshold = min_share * ranking[0]["confidence"]
    names = [guess["encoding"] or "" for guess in ranking if guess["confidence"] >= threshold]
    if len(names) == 1:
        return names
    name_by_text: dict[str, str] = {}
    for name in names:
        text = raw.decode(name, errors="replace")
        if not name_by_text or not _CONTROL_CHARACTER.search(text):
            name_by_text.setdefault(text, name)
    return list(name_by_text.values())


def _doubt(path: Path, raw: bytes, encodings: Sequence[str], advice: str) -> str:
    """Return a message that shows how each of the encodings spells a few words on which they disagree."""
    words = dict.fromkeys(_WORD_BEYOND_ASCII.findall(raw))
    doubtful = [word for word in words if len({word.decode(name, "replace") for name in encodings}) > 1]
    lines = [f"The encoding of {path} cannot be determined. Some of its words would read as follows:"]
    for name in encodings:
        spellings = ", ".join(word.decode(name, "replace") for word in doubtful[:4])
        lines.append(f"  {name}: {_CONTROL_CHARACTER.sub('?', spellings)}")
    return "\n".join([*lines, advice])


def _read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from error


def _to_text(raw: bytes, encoding: str, path: Path) -> str:
    """Decode the bytes, drop a byte order mark and convert all line endings to `\\n`."""
    try:
        text = raw.decode(encoding).removeprefix("\ufeff")
    except UnicodeError as error:
        line = raw.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(f"{path}, line {line}: the text is damaged, or is not in {encoding}.") from error
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{path} is damaged, or is not text: line {line} contains a NUL byte.")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def parse_json(text: str, path: Path, first_line: int = 1) -> Any:
    """Return the value of a JSON text. Errors name `path`, and count its lines from `first_line`."""
    if not text or text.isspace():
        raise InputError(f"{path} is empty")
    try:
        document = json.loads(text, object_pairs_hook=_reject_duplicate_keys)
        _check_depth(document)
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
            f"{path} is nested more than {MAX_JSON_DEPTH} levels deep, which is the limit"
        ) from None
    except ValueError as error:
        raise InputError(f"{path} cannot be read as JSON: {error}") from error


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Build a JSON object, and raise an error where `json` would silently keep the last of two values."""
    parsed = dict(pairs)
    if len(parsed) < len(pairs):
        for key, value in pairs:
            if parsed[key] != value:
                raise ValueError(f'an object has "{key}" twice. Give several captions as a list.')
    return parsed


def _check_depth(document: Any) -> None:
    """Raise `RecursionError` if lists and objects are nested more than `MAX_JSON_DEPTH` levels deep."""
    level = [document] if type(document) in (dict, list) else []
    for _ in range(MAX_JSON_DEPTH):
        inner = chain.from_iterable(outer.values() if type(outer) is dict else outer for outer in level)
        level = [value for value in inner if type(value) is dict or type(value) is list]
        if not level:
            return
    raise RecursionError
