"""The notes that tell a reader what to bear in mind when comparing one row's scores with another's."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from topicap.report.inputs import TableRow
from topicap.training.curve import best_epoch, read_curve, was_still_improving

SEPARATOR = "; "
SEEN = "its pretrained model may have seen COCO and Flickr, test images included"


def join_notes(notes: Iterable[str]) -> str:
    """Join notes into one cell, leaving out empty and repeated ones."""
    return SEPARATOR.join(dict.fromkeys(note for note in notes if note))


def caveats(row: TableRow) -> list[str]:
    """Return the notes that even the briefest table shows, because the row is not what its name suggests.

    Either the row was trained on only a share of the images, or its training did not improve on the
    starting weights, which were therefore kept.
    """
    notes = list(row.training_data_notes)
    if kept := _seeds_that_kept_their_start(row.seeds, row.captioners):
        notes.append(kept_weights_note(row.training, kept))
    for member in row.members:
        if kept := _seeds_that_kept_their_start(member.seeds, member.captioners):
            notes.append(f"its member {member.name}: {kept_weights_note(member.training, kept)}")
    return notes


def named_caveats(rows: Iterable[TableRow]) -> list[str]:
    """Return the caveats for a line that shows several rows, each after the name of its row."""
    return [f"{row.name}: {note}" for row in rows for note in caveats(row)]


def training_notes(row: TableRow) -> list[str]:
    """Return the row's caveats, the model that it started from, and whether more epochs may help."""
    notes = [f"started from {row.start_from}"] if row.start_from else []
    notes += caveats(row)
    runs = zip(row.seeds, row.captioners, strict=True)
    if improving := [seed for seed, run in runs if was_still_improving(read_curve(run))]:
        notes.append(f"the best epoch of {_list_seeds(improving)} was its last, so more epochs may help")
    return notes


def kept_weights_note(training: str, seeds: Sequence[int]) -> str:
    """Return the note that no epoch of these seeds beat the starting weights on validation."""
    how, weights = ("SCST", "cross-entropy") if training == "scst" else ("training", "starting")
    return f"{how} did not improve on validation, so {_list_seeds(seeds)} kept its {weights} weights"


def kept_its_start(run: Path) -> bool:
    """Return whether the run was trained, but no epoch beat its starting weights on validation."""
    curve = read_curve(run)
    return len(curve) > 1 and best_epoch(curve)["epoch"] == 0


def _seeds_that_kept_their_start(seeds: Sequence[int], runs: Sequence[Path]) -> list[int]:
    return [seed for seed, run in zip(seeds, runs, strict=True) if kept_its_start(run)]


def _list_seeds(seeds: Sequence[int]) -> str:
    return " and ".join(f"seed {seed}" for seed in seeds)
