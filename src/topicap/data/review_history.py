"""The changes that the review page has made to a sheet, as the sheet's journal records them.

A spreadsheet that had the sheet open may save its older copy over those changes. A caption that is back in
one of its earlier states is therefore taken to have lost its later ones.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from topicap.data.drafts import DRAFT_HASH, REVIEWED, Drafts
from topicap.data.formats.choice import Columns
from topicap.data.formats.records import Records
from topicap.data.sheet_journal import since_created

RESTORED = "changes made in `topicap review` that the sheet has lost, and that are read from its journal"


class State(NamedTuple):
    """The cells of a caption that reviewing can change."""

    text: str
    reviewed: str
    draft_hash: str

    def matches(self, other: "State") -> bool:
        """Return whether the states are equal, apart from what a spreadsheet may do to their spaces."""
        return all(own.split() == cell.split() for own, cell in zip(self, other, strict=True))


EMPTY = State("", "", "")


def state_columns(drafts: Drafts, column: str) -> tuple[str, str, str]:
    """Return the names of the columns that hold the `State` of the captions in `column`."""
    return column, drafts.column(column, REVIEWED), drafts.column(column, DRAFT_HASH)


def caption_key(name: str, number: int, column: str) -> str:
    """Return what identifies a caption. `number` counts the earlier lines that name the same image."""
    return f"{number}\n{' '.join(column.casefold().split())}\n{name}"


def image_name(key: str) -> str:
    """Return the image's name in a caption's key."""
    return key.split("\n", 2)[2]


class ReviewHistory:
    """Holds each change by its id, and the states that each caption has had, oldest first."""

    def __init__(self, changes: Iterable[Mapping[str, Any]] = ()) -> None:
        self.changes: dict[str, list[list[Any]]] = {}
        self.states: dict[str, list[State]] = defaultdict(list)
        for change in changes:
            self.add(change["id"], change["captions"])

    @classmethod
    def of(cls, sheet: Path) -> "ReviewHistory":
        return cls(since_created(sheet, "changes"))

    def add(self, change_id: str, captions: list[list[Any]]) -> None:
        """Record a change, given each of its captions as a key, the state before and the state after."""
        self.changes[change_id] = []
        for stored_key, before, after in captions:
            number, column, name = stored_key.split("\n", 2)
            key = caption_key(name, int(number), column)  # a stored key may have capitals in its column
            self.changes[change_id].append([key, before, after])
            self.states[key] += [State(*before), State(*after)]

    def lost_state(self, key: str, state: State) -> State | None:
        """Return the caption's latest state if `state` is one of its earlier ones, and otherwise None."""
        states = self.states.get(key, [])
        is_earlier = any(map(state.matches, states)) and not state.matches(states[-1])
        return states[-1] if is_earlier else None


def with_lost_changes(sheet: Path, records: Records, columns: Columns) -> tuple[Records, list[str]]:
    """Return the sheet's records with the lost changes restored, and the names of the affected images.

    No file is written.
    """
    history = ReviewHistory.of(sheet)
    if not history.states:
        return records, []
    drafts = Drafts(sheet, {column for _, record in records for column in record})

    def cells(column: str, state: State) -> dict[str, str | None]:
        pairs = zip(state_columns(drafts, column), state, strict=True)
        return {name: value or None for name, value in pairs}

    restored: Records = []
    names = []
    counts: Counter[str] = Counter()
    for place, record in records:
        name = _text(record.get(columns.image))
        for column in columns.captions:
            state = State(*(_text(record.get(cell)) for cell in state_columns(drafts, column)))
            latest = history.lost_state(caption_key(name, counts[name], column), state)
            if latest:
                record = record | cells(column, latest)
                names.append(name)
        counts[name] += 1
        restored.append((place, record))

    # The page adds a line when a picture that the sheet lacks gets its first caption.
    column = columns.captions[0]
    split = {columns.split: "train"} if columns.split else {}
    for name in dict.fromkeys(map(image_name, history.states)):
        latest = history.lost_state(caption_key(name, 0, column), EMPTY)
        if latest and name not in counts and (sheet.parent / name).is_file():
            record = {columns.image: name} | cells(column, latest) | split
            restored.append((f"its journal, for {name}", record))
            names.append(name)
    return restored, names


def _text(cell: Any) -> str:
    return "" if cell is None else str(cell).strip()
