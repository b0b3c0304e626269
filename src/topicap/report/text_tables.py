"""A table as aligned text, Markdown or LaTeX. Whatever a cell holds stays text."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from topicap.io.files import is_number, read_csv, write_text

Rows = Sequence[Mapping[str, object]]
SAID_ONCE = ("dataset", "features", "seeds", "images", "covers", "notes")
_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}"},
}


def condensed(rows: Rows) -> tuple[list[list[str]], list[str]]:
    """Columns, each under its name, less the empty ones and `run`; and lines for what every row shares."""
    columns = {name: [" ".join(str(row[name]).split()) for row in rows] for name in rows[0] if name != "run"}
    filled = {name: cells for name, cells in columns.items() if any(cells)}
    shared = [name for name in filled if name in SAID_ONCE and len(set(filled[name])) == 1]
    return [[name, *cells] for name, cells in filled.items() if name not in shared], [
        f"{name}: {filled[name][0]}" for name in shared
    ]


def is_numeric(column: Sequence[str]) -> bool:
    return all(is_number(cell) for cell in column[1:] if cell)


def as_text(rows: Rows) -> str:
    columns, shared = condensed(rows)
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
    return "\n".join(
        [*("  ".join(cells).rstrip() for cells in zip(*padded, strict=True)), "", *shared]
    ).rstrip()


def as_markdown(rows: Rows) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"([\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", text)

    columns, shared = condensed(rows)
    ruled = [
        [escaped(name), "---:" if is_numeric([name, *cells]) else "---", *map(escaped, cells)]
        for name, *cells in columns
    ]
    lines = [f"| {' | '.join(cells)} |" for cells in zip(*ruled, strict=True)]
    return "\n".join([*lines, "", *(f"- {escaped(line)}" for line in shared)]).rstrip()


def as_latex(rows: Rows) -> str:
    """It needs the package booktabs."""
    escapes = str.maketrans(_LATEX)
    columns, shared = condensed(rows)
    head, *body = (
        " & ".join(cell.translate(escapes) for cell in cells) + r" \\" for cells in zip(*columns, strict=True)
    )
    align = "".join("r" if is_numeric(column) else "l" for column in columns)
    table = [
        rf"\begin{{tabular}}{{{align}}}",
        r"\toprule",
        head,
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "\n".join([*table, *(rf"\par{{\footnotesize {line.translate(escapes)}}}" for line in shared)])


FORMATS: dict[str, Callable[[Rows], str]] = {"text": as_text, "markdown": as_markdown, "latex": as_latex}


def convert(table: str | Path, output: str | Path) -> None:
    rows, write = read_csv(Path(table)), as_latex if Path(output).suffix == ".tex" else as_markdown
    write_text(Path(output), write(rows) + "\n" if rows else "")
