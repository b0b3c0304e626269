"""Known facts about an image, such as a product's name, which go into a pretrained model's prompt."""

from collections.abc import Mapping
from typing import Any

from topicap.data.captions import caption_text, is_empty
from topicap.io.errors import InputError

MAX_CHARACTERS = 1000  # of all the facts about one image


def facts_text(values: Mapping[str, Any], place: str) -> str:
    """Return a line such as `name: Zing Jump Rope` for each column that has a value.

    Training and captioning both use this, so the same cells always give the same prompt. `place` says where
    the values come from, for the error message.
    """
    lines = []
    for column, value in values.items():
        cells = [_cell_text(cell) for cell in (value if isinstance(value, list | tuple) else [value])]
        filled = [cell for cell in dict.fromkeys(cells) if not is_empty(cell)]
        if filled:
            lines.append(f"{column_key(column)}: {', '.join(filled)}")
    text = "\n".join(lines)
    if len(text) > MAX_CHARACTERS:
        raise InputError(
            f"{place}: the context has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}. "
            "Use columns with short facts, such as a name or a category."
        )
    return text


def column_key(name: object) -> str:
    """Return a column's name in the form in which names are compared and stored."""
    return str(name).strip().casefold()


def _cell_text(cell: Any) -> str:
    """Return a cell's text without markup. The numbers 42 and 42.0 give the same text."""
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    text = str(cell)
    # `caption_text` empties a camera's stock description, but "default" or "HDR" is a valid fact.
    return " ".join((caption_text(text) or ("" if "<" in text else text)).split())
