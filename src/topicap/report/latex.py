"""Any table as LaTeX that is ready for a paper. The output needs the packages booktabs and graphicx.

`as_latex` first rearranges the lines of the CSV file for print, and then writes them as one `tabular` that is
scaled down if it is wider than the text. A table that cannot fit a page that way becomes a `longtable`.
"""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count, groupby, islice, product
from string import ascii_lowercase

from topicap.io.files import is_number
from topicap.report import labels
from topicap.report.notes import SEPARATOR

Line = dict[str, str]

# The best value is marked only where it is known which end is better, so never for a user's own metric.
HIGHER_IS_BETTER = {
    *labels.METRICS,
    *("val_cider", "precision", "recall", "f1", "f2", "recall1", "recall5", "recall10"),
}
LOWER_IS_BETTER = {"loss"}
# Two lines compete for the best value only if they agree in all of these columns.
COMPARABLE = ("source", "dataset", "train_share", "images", "sweep")
# These columns become notes under the table. `SHARED_AS_NOTES` do so only if all their cells are equal.
AS_NOTES = ("features", "seeds", "covers", "priors_from")
SHARED_AS_NOTES = ("dataset", "images", "training", "beam")
INTERVALS = {"cider_interval": ("cider_low", "cider_high"), "interval": ("low", "high")}

PAGE_LINES = 42  # a table with more lines of text than this is broken over pages
MAX_SCALED_CHARACTERS = 250  # a wider table would be unreadable if it were scaled, so it is wrapped
WRAP_CHARACTERS = 45  # a column with a longer cell than this is wrapped
# How many characters fit into a line of 345 pt, the narrowest text of LaTeX's standard classes.
FONT_CAPACITIES = {r"\small": 70, r"\scriptsize": 85, r"\tiny": 105}

_ESCAPES = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
    # At the start of a line, `\\` would take these as its own arguments.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
}


def escape(text: str) -> str:
    """Return LaTeX that prints `text` as it is."""
    escaped = re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text).translate(str.maketrans(_ESCAPES))
    return re.sub(r"-(?=-)", "-{}", escaped)  # Two hyphens would become a dash.


@dataclass(frozen=True)
class _Layout:
    """A table as it is printed. Its text is not escaped yet."""

    columns: list[str]
    lines: list[Line]  # each also keeps the columns that are not printed
    marks: list[str]  # for each line, the letters of its footnotes
    footnotes: dict[str, str]  # by letter
    general_notes: list[str]
    best: set[tuple[int, str]]  # the line and column of each cell to print in bold

    def cells(self, column: str) -> list[str]:
        return [labels.cell_text(column, line[column]) for line in self.lines]

    def is_numeric(self, column: str) -> bool:
        return column in INTERVALS or all(is_number(line[column]) for line in self.lines if line[column])

    def width(self, column: str) -> int:
        """Return the length of the column's longest cell, in characters."""
        return max(map(len, self.cells(column)))


def as_latex(table: Sequence[Mapping[str, object]]) -> str:
    """Return the table and its notes as LaTeX, to be put into a document with `\\input`."""
    layout = _lay_out([{name: " ".join(str(cell).split()) for name, cell in line.items()} for line in table])
    if not layout.columns:
        return ""
    lengths = zip(*(map(len, layout.cells(column)) for column in layout.columns), strict=True)
    height = sum(math.ceil(max(1, *line) / WRAP_CHARACTERS) for line in lengths)
    is_too_wide_to_scale = sum(map(layout.width, layout.columns)) > MAX_SCALED_CHARACTERS
    is_long = height + len(layout.footnotes) // 3 > PAGE_LINES or is_too_wide_to_scale
    packages = "longtable, and must not be inside a float" if is_long else "graphicx"
    body = _long_table(layout) if is_long else _scaled_table(layout)
    return "\n".join([f"% This table needs the packages booktabs and {packages}.", *body, *_notes(layout)])


def _lay_out(lines: list[Line]) -> _Layout:
    """Choose the columns to print, and turn the others into notes."""
    lines = _unfold_metrics(lines)
    lines = _unfold_published([_join_intervals(line) for line in lines])
    hidden = _hidden_columns(lines)
    general_notes = []
    for column in SHARED_AS_NOTES:
        values = {line.get(column, "") for line in lines} - {""}
        if len(values) == 1:
            hidden.add(column)
            general_notes.append(_as_note(column, values.pop()))
    filled = [name for name in lines[0] if name not in hidden and any(line[name] for line in lines)]
    columns = _in_print_order(filled)

    notes = [_notes_of(line) for line in lines]
    measured = [own for line, own in zip(lines, notes, strict=True) if _source(line) == "measured"]
    shared = [note for note in measured[0] if all(note in own for own in measured)] if measured else []
    if len(measured) < len(lines) and shared:
        general_notes.append(f"All measured lines: {SEPARATOR.join(shared)}")
    else:
        general_notes += shared
    others = dict.fromkeys(note for own in notes for note in own if note not in shared)
    letters = dict(zip(others, _letters(len(others)), strict=True))
    marks = [",".join(letter for note, letter in letters.items() if note in own) for own in notes]

    best = _best_cells(lines, columns)
    general_notes += _legend(lines, columns, has_bold=bool(best))
    footnotes = {letter: note for note, letter in letters.items()}
    return _Layout(columns, lines, marks, footnotes, general_notes, best)


def _hidden_columns(lines: list[Line]) -> set[str]:
    """Return the columns that are left out or turned into notes, to keep the table narrow."""
    hidden = {"run", "notes", *AS_NOTES}
    if next(iter(lines[0])) in ("model", "paper"):
        hidden.add("source")  # Italics mark the published lines instead.
    if {"model", "training", "cider"} <= lines[0].keys():
        hidden |= {"paper", "best_epoch", "words", "beam"}
        if all(line["model"] in labels.MODELS for line in lines):
            hidden |= {"attention", "topics", "sae", "sae_state"}  # The readable names already say these.
    return hidden


def _source(line: Line) -> str:
    return line.get("source", "measured")


def _unfold_metrics(lines: list[Line]) -> list[Line]:
    """Give each further metric of `comparisons.csv` a line of its own, under the line that compares CIDEr."""
    metrics = labels.compared_metrics(lines[0])
    if not metrics:
        return lines
    moved = {f"{metric}_{column}" for metric in metrics for column in labels.COMPARISON_COLUMNS}
    unfolded = []
    for line in lines:
        kept = {name: cell for name, cell in line.items() if name not in moved}
        first = {"baseline": line["baseline"], "method": line["method"], "metric": "cider"} | kept
        unfolded.append(first)
        for metric in metrics:
            own = {column: line[f"{metric}_{column}"] for column in labels.COMPARISON_COLUMNS}
            if own["difference"]:
                shared = {name: line[name] for name in (*AS_NOTES, *SHARED_AS_NOTES, "notes") if name in line}
                unfolded.append(dict.fromkeys(first, "") | shared | own | {"metric": metric})
    return unfolded


def _join_intervals(line: Line) -> Line:
    """Replace the two ends of each confidence interval by one cell."""
    joined = {}
    for column, cell in line.items():
        for name, (low, high) in INTERVALS.items():
            if column in (low, high) and low in line and high in line:
                joined[name] = f"[{line[low]}, {line[high]}]" if line[low] else ""
                break
        else:
            joined[column] = cell
    return joined


def _unfold_published(lines: list[Line]) -> list[Line]:
    """Move the scores in columns such as `published_cider` to a line of their own, under the measured one."""
    scores = HIGHER_IS_BETTER | LOWER_IS_BETTER
    moved = {
        f"published_{name}": name for name in lines[0] if name in scores and f"published_{name}" in lines[0]
    }
    if not any(line[column] for line in lines for column in moved):
        return lines
    unfolded = []
    for line in lines:
        measured = {name: cell for name, cell in line.items() if name not in moved} | {"source": "measured"}
        unfolded.append(measured)
        if any(line[column] for column in moved):
            published = dict.fromkeys(measured, "") | {name: line[column] for column, name in moved.items()}
            published |= {name: line[name] for name in ("model", *COMPARABLE) if name in line}
            unfolded.append(published | {"source": "published"})
    return unfolded


def _in_print_order(columns: list[str]) -> list[str]:
    """Return the columns with the usual metrics in the order that papers use."""
    usual = ["bleu1", "bleu2", "bleu3", "bleu4", "meteor", "rouge_l"]
    usual += ["cider", "cider_interval", "cider_sd", "val_cider", "spice"]
    if "cider" in columns:
        start = min(columns.index(name) for name in usual if name in columns)
        rest = [name for name in columns[start:] if name not in usual]
        columns = [*columns[:start], *(name for name in usual if name in columns), *rest]
    return columns


def _as_note(column: str, cell: str) -> str:
    name = {"covers": "the interval covers", "beam": "beam size"}.get(column, column.replace("_", " "))
    return f"{name}: {labels.cell_text(column, cell)}"


def _notes_of(line: Line) -> list[str]:
    notes = [_as_note(column, line[column]) for column in AS_NOTES if line.get(column)]
    notes += line.get("notes", "").split(SEPARATOR)
    return list(dict.fromkeys(note for note in notes if note))


def _letters(number: int) -> list[str]:
    """Return the first footnote marks: a to z, then aa, ab and so on."""
    marks = ("".join(mark) for length in count(1) for mark in product(ascii_lowercase, repeat=length))
    return list(islice(marks, number))


def _best_cells(lines: list[Line], columns: list[str]) -> set[tuple[int, str]]:
    """Return the line and column of each score that is the best among comparable lines that differ."""
    groups = defaultdict(list)
    for number, line in enumerate(lines):
        if not line.get("model", "").startswith(labels.DIFFERENCE):
            groups[tuple(line.get(column) for column in COMPARABLE)].append(number)
    best = set()
    for column, group in product(columns, groups.values()):
        _, metric = labels.split_training(column)
        values = {
            number: float(lines[number][column]) for number in group if is_number(lines[number][column])
        }
        if metric in HIGHER_IS_BETTER | LOWER_IS_BETTER and len(set(values.values())) > 1:
            winner = min(values.values()) if metric in LOWER_IS_BETTER else max(values.values())
            best |= {(number, column) for number, value in values.items() if value == winner}
    return best


def _legend(lines: list[Line], columns: list[str], has_bold: bool) -> list[str]:
    """Return the notes that explain the abbreviations, the italics and the bold type."""
    legend = []
    metrics = dict.fromkeys(metric for training, metric in map(labels.split_training, columns) if training)
    if short := [metric for metric in metrics if metric in labels.SHORT_METRICS]:
        legend.append(", ".join(f"{labels.SHORT_METRICS[name]}: {labels.METRICS[name]}" for name in short))
    if "training" in columns:
        legend.append("XE: cross-entropy training, SCST: self-critical training")
    if any(_source(line) == "published" for line in lines):
        legend.append("italics: published scores, not measured here")
    if has_bold:
        varying = [name for name in COMPARABLE if len({line.get(name) for line in lines}) > 1]
        separately = ", for published and measured scores separately" if "source" in varying else ""
        names = [
            {"train_share": "share of the images", "images": "pool"}.get(name, name)
            for name in varying
            if name != "source"
        ]
        within = f" of each {' and '.join(names)}" if names else ""
        legend.append(f"bold: the best value{within}{separately}")
    return legend


def _scaled_table(layout: _Layout) -> list[str]:
    """Return a `tabular` that is scaled down to the line's width if it is wider."""
    specs, max_word = [], {}
    for column in layout.columns:
        if layout.width(column) > WRAP_CHARACTERS:
            specs.append(f"p{{{min(layout.width(column), 70) // 2}em}}")
            max_word[column] = WRAP_CHARACTERS // 2
        else:
            specs.append("r" if layout.is_numeric(column) else "l")
    return [
        r"\par\smallskip\noindent\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        r"\small\setlength{\tabcolsep}{4pt}%",
        rf"\begin{{tabular}}{{@{{}}{''.join(specs)}@{{}}}}",
        *_head(layout, max_word),
        *_body(layout, max_word),
        r"\bottomrule",
        r"\end{tabular}}",
    ]


def _long_table(layout: _Layout) -> list[str]:
    """Return a `longtable` whose columns share the line's width, and whose header is on every page."""
    wanted = {}
    for column in layout.columns:
        longest_header_word = max(map(len, labels.header(column)[1].split()), default=0)
        padding = 2 if any(name == column for _, name in layout.best) else 1  # Bold digits are wider.
        wanted[column] = padding + max(min(layout.width(column), WRAP_CHARACTERS), longest_header_word)
    total = sum(wanted.values())
    font = next((font for font, capacity in FONT_CAPACITIES.items() if total <= capacity), r"\tiny")
    # Text can be wrapped and numbers cannot, so only the columns of text give up room.
    text_columns = [column for column in wanted if column in INTERVALS or not layout.is_numeric(column)]
    excess = total - FONT_CAPACITIES[font]
    if excess > 0 and text_columns:
        factor = 1 - excess / sum(wanted[column] for column in text_columns)
        wanted |= {
            column: max(9 if column in INTERVALS else 6, round(factor * wanted[column]))
            for column in text_columns
        }
        total = sum(wanted.values())
    shares = {column: math.floor(1000 * width / total) / 1000 for column, width in wanted.items()}
    specs = [rf"p{{\dimexpr{share}\linewidth-2\tabcolsep}}" for share in shares.values()]
    # Capitals are wider than the average character, so even a word of half the column's capacity may not fit.
    max_word = {column: int(share * FONT_CAPACITIES[font] / 2) for column, share in shares.items()}
    return [
        rf"{{{font}\setlength{{\tabcolsep}}{{1.5pt}}",
        rf"\begin{{longtable}}{{{''.join(specs)}}}",
        *_head(layout, max_word),
        r"\endhead",
        *_body(layout, max_word),
        r"\bottomrule",
        r"\end{longtable}}",
    ]


def _head(layout: _Layout, max_word: Mapping[str, int]) -> list[str]:
    """Return the header: a line of groups if there are any, and a line of column names.

    `max_word` holds, for each column that is wrapped, the length above which a word may be broken.
    """
    groups: list[str] = []
    names: list[str] = []
    rules = ""
    for group, members in groupby(layout.columns, key=lambda column: labels.header(column)[0]):
        columns = list(members)
        is_grouped = bool(group) and len(columns) > 1
        if is_grouped:
            groups.append(rf"\multicolumn{{{len(columns)}}}{{c}}{{{escape(group)}}}")
            rules += rf"\cmidrule(lr){{{len(names) + 1}-{len(names) + len(columns)}}}"
        else:
            groups += [""] * len(columns)
        for column in columns:
            name = labels.header(column)[1]
            if not is_grouped:
                name = labels.METRICS.get(column) or f"{group} {name}".strip()
            names.append(_text_cell(name, max_word.get(column)))
    above = [_table_line(groups), rules] if rules else []
    return [r"\toprule", *above, _table_line(names), r"\midrule"]


def _body(layout: _Layout, max_word: Mapping[str, int]) -> list[str]:
    """Return the lines of the table, with a rule under the quoted systems and under each difference."""
    by_column = {column: _column(layout, column, max_word.get(column)) for column in layout.columns}
    sources = [_source(line) for line in layout.lines]
    first_measured = sources.index("measured") if "measured" in sources else 0
    body, previous_model = [], ""
    for number, line in enumerate(layout.lines):
        cells = {column: own[number] for column, own in by_column.items()}
        model = line.get("model", "")
        if sources[number] == "published" and model and model == previous_model:
            cells |= {column: "" for column in COMPARABLE if column in cells}
            cells["model"] = r"\quad\textit{published}"
        elif number and (number == first_measured or previous_model.startswith(labels.DIFFERENCE)):
            body.append(r"\midrule")
        if layout.marks[number]:
            cells[layout.columns[0]] += rf"\textsuperscript{{{layout.marks[number]}}}"
        body.append(_table_line(list(cells.values())))
        previous_model = model
    return body


def _column(layout: _Layout, column: str, max_word: int | None) -> list[str]:
    """Return a column's cells as LaTeX. Numbers are padded, so that their decimal points line up."""
    texts = layout.cells(column)
    is_numeric = layout.is_numeric(column)
    decimals = [len(text.partition(".")[2]) if re.fullmatch(r"[-+]?\d+\.\d+", text) else 0 for text in texts]
    most_decimals = max(decimals)
    cells = []
    for number, text in enumerate(texts):
        if column in INTERVALS and max_word is not None:
            cell = _text_cell(text, len(text)).replace("-", "$-$")
        elif is_numeric:
            cell = re.sub(r"(?<!e)-", "$-$", escape(text))
            if 0 < decimals[number] < most_decimals:
                cell += rf"\phantom{{{'0' * (most_decimals - decimals[number])}}}"
        else:
            cell = _text_cell(text, max_word)
        if (number, column) in layout.best:
            cell = rf"\textbf{{{cell}}}"
        if cell and _source(layout.lines[number]) == "published":
            cell = rf"\textit{{{cell}}}"
        cells.append(cell)
    return cells


def _text_cell(text: str, max_word: int | None) -> str:
    """Return a cell of text. In a wrapped column, a word longer than `max_word` is broken if it must be."""
    if max_word is None or not text:
        return escape(text)
    words = []
    for word in text.split(" "):
        pieces = re.findall(r".{1,2}", word) if len(word) > max_word else [word]
        words.append(r"\penalty9000{}".join(map(escape, pieces)))
    return rf"\raggedright {' '.join(words)}"


def _table_line(cells: Sequence[str]) -> str:
    # `\raggedright` redefines `\\`, so a line with a wrapped cell has to end in the long form.
    has_wrapped_cell = any(cell.startswith(r"\raggedright") for cell in cells)
    return " & ".join(cells) + (r" \tabularnewline" if has_wrapped_cell else r" \\")


def _notes(layout: _Layout) -> list[str]:
    """Return the general notes as one paragraph, and the footnotes as another."""
    general = [f"{escape(note[0].upper() + note[1:])}." for note in layout.general_notes]
    footnotes = [rf"\textsuperscript{{{mark}}}{escape(note)}." for mark, note in layout.footnotes.items()]
    paragraphs = ["\n".join(notes) + r"\par" for notes in (general, footnotes) if notes]
    if not paragraphs:
        return []
    return [r"\par\smallskip{\scriptsize\raggedright", *paragraphs, "}"]
