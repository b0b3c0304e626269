"""The HTML report's tables, with readable headers and with the highest value of each score marked."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from topicap.data.stored import read_language, read_split
from topicap.inference.captions_file import read_captions
from topicap.io.files import read_record
from topicap.metrics.validation import variety
from topicap.report import labels
from topicap.report.claims import signed
from topicap.report.inputs import RowDetails, Sweep, TableRow
from topicap.report.labels import METRICS
from topicap.report.notes import SEPARATOR, caveats, join_notes
from topicap.report.sweeps import as_typed, trial_lines
from topicap.report.table import further_scores, row_cells
from topicap.report.text_tables import Lines, is_numeric
from topicap.text.words import STOP_WORDS, plain_words

SCORES = {"cider": "Test CIDEr", "val_cider": "Validation CIDEr", "bleu4": "BLEU-4", "bleu1": "BLEU-1"}
SCORES |= {"meteor": "METEOR", "rouge_l": "ROUGE-L", "spice": "SPICE"}
DETAILS = {
    "cider_sd": "SD over seeds",
    "published_cider": "Published CIDEr",
    "best_epoch": "Chosen epoch",
    "beam": "Beam",
}
ENCODERS = {
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "f2": "F2",
    "images": "Images",
    "folds": "Folds",
}
ENCODERS |= {f"recall{rank}": f"Recall@{rank}" for rank in (1, 5, 10)}
# The headings of a row's settings, by the first part of their keys. Any other key goes under the last.
SECTIONS = {
    "ensemble": "Members",
    "features": "Image features",
    "text": "Captions",
    "model": "Model",
    "xe": "Cross-entropy training",
    "scst": "Self-critical training",
    "sae": "Auto-encoder loss",
    "priors": "Topic prior and auto-encoder",
    "guidance": "Topic classifier and order embeddings",
    "beam": "Decoding",
    "search": "Decoding",
    "": "Other",
}
INTERVAL, DIFFERENCE = "95% interval", "Difference in CIDEr"
NUMBERS = {INTERVAL, DIFFERENCE, DETAILS["best_epoch"]}  # Their cells are set as numbers, whatever they hold.


@dataclass(frozen=True)
class Table:
    """A table as the template shows it."""

    head: Sequence[str]
    body: Sequence[Sequence[str]]
    numeric: Sequence[bool]  # for each column, whether it holds numbers
    best: Sequence[str | None]  # for each column, the value to mark

    @classmethod
    def of(cls, lines: Lines, higher_is_better: Sequence[str] = ()) -> "Table":
        """Build a table from its lines, leaving out the empty columns."""
        columns = [
            [name, *(str(line[name]) for line in lines)]
            for name in lines[0]
            if any(line[name] != "" for line in lines)
        ]
        best = [
            max(filter(None, cells), key=float) if name in higher_is_better and len(cells) > 1 else None
            for name, *cells in columns
        ]
        head, *body = zip(*columns, strict=True)
        numeric = [column[0] in NUMBERS or is_numeric(column) for column in columns]
        return cls(head, body, numeric, best)


class Setting(NamedTuple):
    key: str
    value: str
    in_baseline: str  # the baseline's value, if the baseline has this key with another value


def scores(rows: Sequence[TableRow]) -> tuple[Table, list[str]]:
    """Return the table of scores, and the notes that go under it."""
    lines, notes = [], dict[str, list[str]]()
    for row, cells in zip(rows, map(row_cells, rows), strict=True):
        first = {
            "Model": row.name,
            SCORES["cider"]: cells["cider"],
            INTERVAL: _interval(cells["cider_low"], cells["cider_high"]),
        }
        figures = {header: cells[column] for column, header in SCORES.items()}
        figures |= {METRICS.get(metric, metric): cell for metric, cell in further_scores(row).items()}
        figures |= {header: cells[column] for column, header in DETAILS.items()}
        own_caveats = caveats(row)
        lines.append(first | figures | {"Notes": join_notes(own_caveats)})
        footnotes = [note for note in cells["notes"].split(SEPARATOR) if note and note not in own_caveats]
        for note in (f"Features: {row.features}", *footnotes):
            notes.setdefault(note[0].upper() + note[1:], []).append(row.name)
    return Table.of(lines, list(SCORES.values())), [_footnote(*note, rows) for note in notes.items()]


def _footnote(note: str, names: Sequence[str], rows: Sequence[TableRow]) -> str:
    """Return the note with the rows that it is about, or with the exceptions if those are fewer."""
    others = [row.name for row in rows if row.name not in names]
    if not others:
        return f"{note}."
    if len(others) < len(names):
        return f"{note}. This applies to every model except {'; '.join(others)}."
    return f"{note}. This applies to {'; '.join(names)}."


def _interval(low: object, high: object) -> str:
    return f"{low} to {high}" if low else ""


def _other_metrics(line: Mapping[str, Any]) -> str:
    """Return the difference, the interval and the verdict of each metric other than CIDEr, as one cell."""
    parts = []
    for metric in labels.compared_metrics(line):
        difference, low, high, verdict = (line[f"{metric}_{name}"] for name in labels.COMPARISON_COLUMNS)
        parts.append(f"{labels.METRICS.get(metric, metric)} {difference} ({low} to {high}), {verdict}")
    return SEPARATOR.join(parts)


def comparisons(compared: Lines) -> Table:
    """Return the table of comparisons, from the lines of `comparisons.csv`."""
    lines = []
    for line in compared:
        difference, low, high = (
            signed(str(line[key])) if line[key] else "" for key in ("difference", "low", "high")
        )
        lines.append(
            {
                "Method": line["method"],
                "Baseline": line["baseline"],
                DIFFERENCE: difference,
                INTERVAL: _interval(low, high),
                "Verdict": line["verdict"],
                "Published difference": line["published_difference"],
                "Other metrics": _other_metrics(line),
                "Controlled": line["controlled"],
                "The interval covers": line["covers"],
                "Notes": line["notes"],
            }
        )
    return Table.of(lines)


def interval_bars(compared: Lines) -> list[dict[str, float] | None]:
    """Return where to draw zero and each comparison's difference and interval, in percent of one scale."""
    keys = ("low", "difference", "high")
    values = [{key: float(str(line[key])) for key in keys} if line["low"] else None for line in compared]
    everything = [0.0, *(value for own in values if own for value in own.values())]
    start, span = min(everything), max(everything) - min(everything) or 1.0
    return [
        {key: round(4 + 92 * (value - start) / span, 1) for key, value in (own | {"zero": 0.0}).items()}
        if own
        else None
        for own in values
    ]


def settings(own: Mapping[str, Any], baseline: Mapping[str, Any]) -> dict[str, list[Setting]]:
    """Return a row's settings under readable headings, each as one would type it in a config."""
    sections: dict[str, list[Setting]] = {heading: [] for heading in SECTIONS.values()}
    for key, value in own.items():
        in_baseline = as_typed(baseline[key]) if baseline.get(key, value) != value else ""
        heading = SECTIONS.get(key.partition(".")[0], SECTIONS[""])
        sections[heading].append(Setting(key, as_typed(value), in_baseline))
    return {heading: lines for heading, lines in sections.items() if lines}


def wording(dataset: Path, rows: Sequence[TableRow]) -> Table:
    """Return a table of how varied each row's captions are, with the references for comparison."""
    texts = [text for image in read_split(dataset, "train") for text in image.texts]
    language = read_language(dataset)
    training = {tuple(plain_words(text, language)) for text in texts}
    written = {row.name: list(read_captions(row.captions[0]).values()) for row in rows}
    written["A true caption of each image"] = [image.texts[0] for image in read_split(dataset, "test")]
    found = {name: variety(captions, training, language, STOP_WORDS) for name, captions in written.items()}
    return Table.of(
        [
            {"Model": name, "Repeated words (%)": f"{own['repeated']:.1f}"}
            | {"Copied from training (%)": f"{own['copied']:.1f}", "Distinct words": own["distinct"]}
            for name, own in found.items()
        ]
    )


def trials(sweep: Sweep) -> Table:
    """Return the table of a sweep's trials."""
    score = SCORES["val_cider"]
    return Table.of(
        [
            {"Trial": line["trial"], score: line["val_cider"], **{key: line[key] for key in sweep.trials[0]}}
            | {DETAILS["best_epoch"]: line["best_epoch"], "Notes": line["notes"]}
            for line in trial_lines(sweep)
        ],
        [score],
    )


def encoders(rows: Iterable[RowDetails]) -> Iterator[tuple[str, Table]]:
    """Yield a title and a table of validation scores for each topic classifier and order embedding."""

    def readable(values: Mapping[str, Any]) -> dict[str, Any]:
        return {
            ENCODERS.get(name, name): f"{v:.2f}" if isinstance(v, float) else v for name, v in values.items()
        }

    users: dict[tuple[str, Path], list[str]] = {}
    for row in rows:
        for key in dict.fromkeys((run.stage, run.folder) for run in row.runs):
            users.setdefault(key, []).append(row.title)
    for (stage, folder), titles in users.items():
        if stage == "classifier":
            found = read_record(folder, "scores")["scores"]
            yield (
                f"The topic classifier of {'; '.join(titles)}",
                Table.of([{"Predictor": name, **readable(values)} for name, values in found.items()]),
            )
        elif stage == "retrieval":
            yield (
                f"Caption retrieval of {'; '.join(titles)}",
                Table.of(list(map(readable, read_record(folder, "scores")["pools"]))),
            )
