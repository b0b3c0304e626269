"""Telling a user's table of captions from the other files in a folder, by its first few kilobytes."""

import re
from pathlib import Path

from topicap.data.forms.columns import is_header
from topicap.data.names import IMAGE_NAME

WORKBOOKS = (".xlsx", ".xls", ".ods", ".numbers")
_SEPARATOR, _LETTER = r"[,;|\t]", r"[^\W\d_]"
_BESIDE_TEXT = rf'{IMAGE_NAME}"? *{_SEPARATOR}.*{_LETTER}|{_SEPARATOR}.*{IMAGE_NAME}|{IMAGE_NAME}#'
_KEY_OF_TEXT = rf'{IMAGE_NAME}"\s*:\s*[\[{{]?\s*"'
_USUAL_KEY = r'(?i)"\s*(captions?|text|description|sentences|annotations|images)\s*"\s*:'


def may_hold_captions(path: Path) -> bool:
    """A split list names images and nothing else, and a README names none."""
    suffix = path.suffix.lower()
    if suffix in (".parquet", *WORKBOOKS):
        return True
    try:
        with path.open("rb") as file:
            start = file.read(16_384).replace(b"\0", b"").decode("utf-8", "ignore")  # UTF-16 too
    except OSError:
        return False
    names_an_image = bool(re.search(IMAGE_NAME, start))
    if suffix in (".jsonl", ".ndjson"):
        return names_an_image
    if suffix == ".json":
        return names_an_image and bool(re.search(_KEY_OF_TEXT, start) or re.search(_USUAL_KEY, start))
    lines = [line[:500] for line in start.splitlines()[:50]]
    return any(re.search(_BESIDE_TEXT, line) or is_header(re.split(_SEPARATOR, line)) for line in lines)
