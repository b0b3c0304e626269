"""What the review page shows and does: the order of the captions, searching, and the changes."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from topicap.data.captions import MAX_CHARACTERS
from topicap.data.drafts import CONFIDENCE, FLAW, UNREVIEWED, draft_hash
from topicap.data.names import is_image
from topicap.data.review_history import State
from topicap.data.sheet_journal import read_lines
from topicap.io.errors import InputError
from topicap.review.opening import Opened, captioned_elsewhere
from topicap.review.sheet import Caption, accepted
from topicap.runtime.process import without_garbage_collection

PAGE_SIZE = 20
MAX_CANDIDATES = 9  # one for each of the keys 1 to 9
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff]")


class Conflict(InputError):
    """A caption has changed since the page showed it. `shown` is what the page should show now."""

    def __init__(self, message: str, shown: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.shown = shown


@dataclass(frozen=True)
class Search:
    """Text to look for. It is taken literally."""

    text: str = ""
    match_case: bool = False
    whole_words: bool = False

    def pattern(self) -> re.Pattern[str]:
        pattern = re.escape(self.text)
        if self.whole_words:
            pattern = rf"(?<!\w){pattern}(?!\w)"
        return re.compile(pattern, 0 if self.match_case else re.IGNORECASE)


class Session:
    """One sheet under review. The results of its methods are what the page receives as JSON."""

    def __init__(self, opened: Opened) -> None:
        self._opened = opened
        self.sheet = opened.sheet
        self._version = 0
        self.refresh()

    def refresh(self) -> None:
        """Bring the list of captions up to date with the sheet's file."""
        self.sheet.refresh()
        self._list_captions()

    @without_garbage_collection()
    def _list_captions(self) -> None:
        sheet = self.sheet
        if self._version == sheet.version:
            return
        captions = sheet.without_alternatives()
        self.set_aside = 0  # the drafts for pictures that the folder has other captions for
        if self._opened.layout:
            elsewhere = captioned_elsewhere(self._opened)
            needed = [c for c in captions if c.status not in UNREVIEWED or elsewhere.isdisjoint(c.pictures)]
            self.set_aside = len(captions) - len(needed)
            known = elsewhere.union(*(caption.pictures for caption in sheet.captions))
            pictures = (f"{sheet.root}/{file}" for file in sheet.files.paths if is_image(file))
            new = [p for p in pictures if p not in known and not p.endswith(".attention.png")]
            captions = list(dict.fromkeys([*needed, *map(sheet.unlisted, new)]))
        self.captions = sorted(captions, key=self._trust)
        self._left = {caption for caption in captions if caption.status != "reviewed"}

        self._alternatives: dict[str, list[str]] = defaultdict(list)
        for line in read_lines(sheet.journal, "image"):  # a later model's captions replace an earlier one's
            texts = [candidate[0] for candidate in line["candidates"]]
            if len(texts) > 1 or self._alternatives:
                self._alternatives[os.path.normpath(sheet.path.parent / line["image"][1])] = texts
        shown = set(captions)
        for caption in sheet.captions:
            if caption not in shown and caption.pictures:
                self._alternatives[caption.pictures[0]].append(sheet.text(caption))
        self._version = sheet.version

    def _confidence(self, caption: Caption) -> float | None:
        try:
            number = float(self.sheet.mark(caption, CONFIDENCE).replace(",", "."))
        except ValueError:
            return None
        return number if abs(number) < float("inf") else None

    def _trust(self, caption: Caption) -> tuple[int, float]:
        """Return the sort key: flawed drafts, other drafts by confidence, empty captions, and people's."""
        confidence = self._confidence(caption)
        if confidence is not None or caption.status in UNREVIEWED:
            return (0 if self.sheet.mark(caption, FLAW) else 1), confidence or 0
        return (3 if self.sheet.text(caption) else 2), 0

    # Showing

    def progress(self) -> dict[str, Any]:
        return {
            "left": len(self._left),
            "total": len(self.captions),
            "version": self._version,
            "restored": self.sheet.restored,
        }

    def page(self, search: Search, show: str, start: int) -> dict[str, Any]:
        """Return some captions from the position `start`, and the position from which to go on, if any."""
        found: list[dict[str, Any]] = []
        pattern = search.pattern()
        for position in range(start, len(self.captions)):
            caption = self.captions[position]
            if not self._is_shown(caption, show):
                continue
            if search.text and not (pattern.search(self.sheet.text(caption)) or pattern.search(caption.name)):
                continue
            if len(found) == PAGE_SIZE:
                return {"captions": found, "next": position}
            found.append(self._shown(caption))
        return {"captions": found, "next": None}

    def _is_shown(self, caption: Caption, show: str) -> bool:
        return show == "all" or (caption in self._left) == (show == "left")

    def matches(self, search: Search, show: str) -> list[Caption]:
        """Return the captions that a replacement would change."""
        pattern = search.pattern()
        listed = (caption for caption in self.captions if search.text and self._is_shown(caption, show))
        return [caption for caption in listed if pattern.search(self.sheet.text(caption))]

    def picture(self, key: str) -> str | None:
        """Return the path of a caption's picture. If a folder is under review, it must lie in that folder."""
        caption = self.sheet.by_key.get(key)
        if not caption or not caption.pictures:
            return None
        is_outside = not caption.pictures[0].startswith(f"{self.sheet.root}/")
        return None if is_outside and self._opened.layout else caption.pictures[0]

    def _shown(self, caption: Caption) -> dict[str, Any]:
        sheet, text = self.sheet, self.sheet.text(caption)
        drafts = self._alternatives.get(caption.pictures[0], []) if caption.pictures else []
        candidates = list(dict.fromkeys([*drafts, *sheet.earlier_texts(caption)]))[:MAX_CANDIDATES]
        is_draft = caption.status in UNREVIEWED
        return {
            "key": caption.key,
            "name": caption.name,
            "column": caption.column if len(sheet.columns) > 1 else "",
            "text": text,
            "state": sheet.state(caption),
            "status": caption.status,
            "confidence": self._confidence(caption) if is_draft else None,
            "flaw": sheet.mark(caption, FLAW) if is_draft else "",
            "candidates": [] if candidates == [text] else candidates,
            "has_picture": self.picture(caption.key) is not None,
        }

    # Changing

    def accept(self, key: str, seen: State, text: str | None) -> dict[str, Any]:
        """Mark a caption as reviewed, with a new text if one is given. `seen` is what the page showed."""
        with self.sheet.editing():
            self._list_captions()
            caption = self.sheet.by_key.get(key)
            if not caption:
                raise Conflict("This line is no longer in the sheet, so your change was not saved.")
            if self.sheet.state(caption) != seen:
                message = "This caption was changed elsewhere, so your change was not saved."
                raise Conflict(message, self._shown(caption))
            return self._change({caption: accepted(seen, None if text is None else _checked(text))})

    def replace(self, search: Search, show: str, replacement: str) -> dict[str, Any]:
        """Replace text in all matching captions. Nobody has looked at the drafts, so they stay drafts."""
        with self.sheet.editing():
            self._list_captions()
            pattern, states = search.pattern(), {}
            for caption in self.matches(search, show):
                old = self.sheet.state(caption)
                text = pattern.sub(lambda _: replacement, old.text)
                if not replacement:
                    text = re.sub(" {2,}", " ", text)
                new = old._replace(text=_checked(text))
                if new == old:
                    continue
                if caption.status == "draft":
                    new = new._replace(
                        draft_hash=f"{old.draft_hash or draft_hash(old.text)}-{draft_hash(text)}"
                    )
                states[caption] = accepted(new) if caption.status == "reviewed" else new
            return self._change(states)

    def undo(self, change_id: str) -> dict[str, Any]:
        with self.sheet.editing():
            self._list_captions()
            states = self.sheet.reverse_of(change_id)
            if not states:
                raise Conflict("That caption has been changed elsewhere since, so nothing was undone.")
            return self._change(states)

    def _change(self, states: dict[Caption, State]) -> dict[str, Any]:
        change_id = self.sheet.change(states) if states else None
        self._count(states)
        first = list(states)[:PAGE_SIZE]
        return {"change": change_id, "count": len(states), "captions": [self._shown(c) for c in first]}

    def _count(self, changed: Iterable[Caption]) -> None:
        for caption in changed:
            if caption.status == "reviewed":
                self._left.discard(caption)
            else:
                self._left.add(caption)


def _checked(text: str) -> str:
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"A caption may have at most {MAX_CHARACTERS:,} characters, so nothing was saved.")
    return _CONTROL_CHARACTER.sub(" ", text).strip()
