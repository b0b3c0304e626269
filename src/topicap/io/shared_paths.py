"""Removing absolute paths from the files that people share: tables, the report and exported models.

An absolute path means nothing on another machine, and it gives away a user's name and folders.
"""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

_SOURCE_PREFIX = re.compile(r"[a-z]{2,}:(?!//)")  # as in `pretrained:/models/base`, but not in a URL
# A folder's name may hold spaces, but it does not run past the end of a sentence.
_FOLDERS_IN_TEXT = re.compile(r"(?<![\w/:.~-])~?/(?:(?:(?!\. )[^/\n])*[^/\s]/)+")


def shorten_path(setting: str) -> str:
    """Reduce an absolute or `~` path to its last part, and return any other setting unchanged.

    For example, `pretrained:/models/base` becomes `pretrained:base`.
    """
    match = _SOURCE_PREFIX.match(setting)
    prefix = match[0] if match else ""
    path = setting.removeprefix(prefix)
    if Path(path).is_absolute() or re.match(r"~[\w.-]*[/\\]", path):
        return prefix + Path(path).name
    return setting


def shorten_paths(value: Any) -> Any:
    """Apply `shorten_path` to every string in nested dictionaries and lists."""
    if isinstance(value, str):
        return shorten_path(value)
    if isinstance(value, Mapping):
        return {key: shorten_paths(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [shorten_paths(inner) for inner in value]
    return value


def shorten_paths_in_message(message: str) -> str:
    """Drop the folders of the absolute paths in an error message, and keep the file names."""
    return _FOLDERS_IN_TEXT.sub("", message)


def run_path(folder: Path) -> str:
    """Return a run's folder as a table shows it: `/home/me/work/sae/a-1f` becomes `work/sae/a-1f`."""
    if folder.is_absolute():
        folder = folder.relative_to(folder.parents[1].parent)
    return folder.as_posix()
