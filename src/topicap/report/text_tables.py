"""A table as aligned text, Markdown or LaTeX. Each format escapes its cells, so none can become markup."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from topicap.io.files import is_number, read_csv, write_text
from topicap.report.latex import as_latex

Lines = Sequence[Mapping[str, object]]  # a table: each line maps the columns' names to its cells
# If one of these columns has the same value on every line, the value is printed once, under the table.
SHARED_AS_NOTES = ("dataset", "features", "seeds", "images", "covers", "notes")


def _columns_and_notes(lines: Lines) -> tuple[list[list[str]], list[str]]:
    """Return the columns to print, each as its name and then its cells, and the notes to print under them.

    Empty columns and the column `run` are left out.
    """
    columns, notes = [], []
    for name in lines[0]:
        cells = [" ".join(str(line[name]).split()) for line in lines]
        if name == "run" or not any(cells):
            continue
        if name in SHARED_AS_NOTES and len(set(cells)) == 1:
            notes.append(f"{name}: {cells[0]}")
        else:
            columns.append([name, *cells])
    return columns, notes


def is_numeric(column: Sequence[str]) -> bool:
    """Return whether every cell after the column's name is a number or empty."""
    return all(is_number(cell) for cell in column[1:] if cell)


def as_text(lines: Lines) -> str:
    """Return the table in aligned columns, for a terminal."""
    columns, notes = _columns_and_notes(lines)
    padded = []
    for column in columns:
        width = max(map(len, column))
        padded.append([cell.ljust(width) for cell in column])
    text = ["  ".join(cells).rstrip() for cells in zip(*padded, strict=True)]
    return "\n".join([*text, "", *notes]).rstrip()


def as_markdown(lines: Lines) -> str:
    """Return the table in GitHub's Markdown."""
    columns, notes = _columns_and_notes(lines)
    ruled = []
    for name, *cells in columns:
        alignment = "---:" if is_numeric([name, *cells]) else "---"
        ruled.append([_escape_markdown(name), alignment, *map(_escape_markdown, cells)])
    text = [f"| {' | '.join(cells)} |" for cells in zip(*ruled, strict=True)]
    return "\n".join([*text, "", *(f"- {_escape_markdown(note)}" for note in notes)]).rstrip()


def _escape_markdown(text: str) -> str:
    """Escape Markdown's special characters. An underscore inside a word is not one, and is left alone."""
    return re.sub(r"([\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", text)


FORMATS: dict[str, Callable[[Lines], str]] = {"text": as_text, "markdown": as_markdown, "latex": as_latex}


def convert(table: str | Path, output: str | Path) -> None:
    """Write a CSV table as LaTeX if `output` ends in `.tex`, and otherwise as Markdown."""
    lines = read_csv(Path(table))
    as_format = as_latex if Path(output).suffix == ".tex" else as_markdown
    write_text(Path(output), as_format(lines) + "\n" if lines else "")
