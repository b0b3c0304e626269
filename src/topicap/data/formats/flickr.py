"""Reading the token files of Flickr8k and Flickr30k: `name.jpg#0`, a tab and a caption, with no quoting."""

import re
from pathlib import Path

from topicap.data.dataset import Caption, problem
from topicap.data.names import is_image, posix
from topicap.data.source import Entry, Format, Source
from topicap.io.errors import InputError

_LINE = re.compile(r"([^\t]+?)#((?:[a-z]+#)?\d+)(?:\s+(.*))?")  # translations write name.jpg#zhc#0
_PATTERN = re.compile(r"(?!.*\.lemma\.).+\.token(\.txt)?")  # Flickr8k also ships its captions lemmatised
_DATASETS = {"flickr8k": "flickr8k", "flickr30k": "flickr30k", "results_20130124": "flickr30k"}


def from_text(path: Path, content: str) -> Source:
    entries: dict[str, Entry] = {}
    seen: set[tuple[str, str, str]] = set()
    repeats = []
    for number, line in enumerate(map(str.strip, content.split("\n")), start=1):
        if not line:
            continue
        fields = _LINE.fullmatch(line)
        if not fields:
            raise InputError(
                f"{path}, line {number}: expected name.jpg#0, a tab and a caption, but found {line[:60]!r}"
            )
        name, index, text = posix(fields[1]), fields[2], fields[3] or ""
        if (name, index, text) in seen:
            repeats.append(f"{name}#{index}")
            continue
        seen.add((name, index, text))
        entries.setdefault(name, Entry(name, name)).captions.append(Caption(text))
    dataset = _DATASETS.get(path.name.lower().partition(".")[0], "flickr-format")
    tabbed = [f"{name}#{index}" for name, index, text in seen if "\t" in text]
    problems = problem("repeated lines left out", repeats)
    problems += problem("captions that hold a tab, perhaps before an extra column", tabbed)
    return Source(path, dataset, list(entries.values()), problems=problems)


def is_token_file(text: str) -> bool:
    """Return whether the text's first line has the form `name.jpg#0 caption`."""
    fields = _LINE.fullmatch(text[:4000].strip().partition("\n")[0].strip())
    return fields is not None and is_image(fields[1])


FORMAT = Format(
    "Flickr8k.token.txt", _PATTERN, lambda files, reading: (from_text(f, reading.text(f)) for f in files)
)
