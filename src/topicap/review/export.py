"""Writing a sheet's captions as `.txt` or `.xmp` files beside their pictures."""

import os
import re
import shutil
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from topicap.data.drafts import UNREVIEWED
from topicap.data.formats import sidecars
from topicap.data.names import is_image
from topicap.data.sheet_journal import append_line, superseded_files
from topicap.io.errors import InputError
from topicap.io.files import atomic, journal_path
from topicap.io.progress import progress_bar
from topicap.io.text import read_text
from topicap.review.opening import Opened, hashes
from topicap.review.xmp import Packet

_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass
class Exported:
    written: list[Path] = field(default_factory=list)
    unchanged: list[Path] = field(default_factory=list)
    kept: list[Path] = field(default_factory=list)  # these hold another caption, which topicap did not write
    errors: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)  # the names of pictures that were not found
    drafts: int = 0
    shortened: int = 0  # pictures with several captions, of which XMP holds the first


def export_sidecars(opened: Opened, suffix: str, overwrite: bool) -> Exported:
    """Write a sidecar for each picture that has a caption which is not a draft.

    A sidecar's own caption is replaced only with `overwrite`, or if it came from this sheet or went into it.
    """
    sheet, result = opened.sheet, Exported()
    texts: dict[str, list[str]] = defaultdict(list)
    earlier: dict[str, list[str]] = defaultdict(list)
    for caption in sheet.without_alternatives():
        text = _NOT_IN_XML.sub(" ", sheet.text(caption))
        if caption.status in UNREVIEWED:
            result.drafts += 1
        elif text and not caption.pictures:
            result.missing.append(caption.name)
        elif text:
            for picture in caption.pictures:
                if text not in texts[picture]:
                    texts[picture].append(text)
                earlier[picture] += sheet.earlier_texts(caption)

    origin = opened.origin.parent.resolve() / opened.origin.name if opened.origin else sheet.path
    ours = superseded_files([origin])
    paths = _sidecar_paths(texts, suffix, origin)
    try:
        with progress_bar("exporting", len(texts), "file", quiet_for=2) as bar:
            for picture, captions in texts.items():
                bar.update()
                path = paths[picture]
                result.shortened += suffix == "xmp" and len(captions) > 1
                try:
                    _export(path, captions, None if overwrite or path in ours else earlier[picture], result)
                except OSError as error:
                    result.errors.append(f"{path} cannot be written: {error.strerror}")
                except InputError as error:
                    result.errors.append(str(error))
    finally:  # With this record, a later export may update these files, and training reads the sheet instead.
        if origin.exists() and os.access(origin.parent, os.W_OK) and (result.written or result.unchanged):
            append_line(journal_path(origin), copies=hashes(origin, [*result.written, *result.unchanged]))
    return result


def _export(path: Path, captions: list[str], replaceable: Collection[str] | None, result: Exported) -> None:
    """Write one sidecar, unless it holds a text that is not among `replaceable`. None allows any text."""
    exists = path.exists()
    if path.suffix.lower() == ".xmp":
        try:
            packet = Packet(path.read_bytes() if exists else b"")
        except ValueError as error:
            raise InputError(f"{path} cannot be read as XMP, so it is left as it is: {error}") from error
        present, wanted = packet.texts(), captions[:1] * 2
        content = packet.with_caption(captions[0])
    else:
        present = read_text(path).split("\n") if exists and path.stat().st_size else []
        present, wanted = list(filter(None, map(_on_one_line, present))), list(map(_on_one_line, captions))
        content = "".join(f"{line}\n" for line in wanted).encode()

    known = set(map(_on_one_line, [*captions, *(replaceable or ()), ""]))
    if present == wanted:
        result.unchanged.append(path)
    elif replaceable is not None and not known.issuperset(map(_on_one_line, present)):
        result.kept.append(path)
    else:
        if exists and not os.access(path, os.W_OK):
            raise InputError(f"{path} is read-only, so it is left as it is.")
        with atomic(path) as temporary:  # a link is replaced, so nothing is ever written through one
            temporary.write_bytes(content)
            if exists:
                shutil.copymode(path, temporary)
        result.written.append(path)


def _on_one_line(text: str) -> str:
    """Return the text without line breaks, since each line of a text file is a caption of its own."""
    return " ".join(line.strip() for line in text.splitlines() if line.strip())


def _sidecar_paths(pictures: Iterable[str], suffix: str, sheet: Path) -> dict[str, Path]:
    """Return `dog.txt` for `dog.jpg`, or `dog.jpg.txt` if that exists or if there is also a `dog.png`."""
    by_folder: dict[Path, list[str]] = defaultdict(list)
    for picture in pictures:
        by_folder[Path(picture).parent].append(Path(picture).name)
    paths = {}
    for folder, names in by_folder.items():
        files = [file.name for file in folder.iterdir()]
        stems = Counter(file.rpartition(".")[0].lower() for file in files if is_image(file))
        existing = dict(sidecars.pairs(files, [suffix]))
        for name in names:
            stem = name.rpartition(".")[0]
            sidecar = existing.get(name, f"{stem}.{suffix}")
            is_shared = stems[stem.lower()] > 1 and not sidecars.is_named_after_image(sidecar)
            if is_shared or folder / sidecar == sheet:
                sidecar = f"{name}.{suffix}"
            paths[str(folder / name)] = folder / sidecar
    return paths
