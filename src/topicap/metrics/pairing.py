"""Reading a results file for `topicap score`, and pairing each caption with its references and its image."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from topicap.data.captions import MAX_CHARACTERS, clean_captions
from topicap.data.drafts import is_mark
from topicap.data.formats import own
from topicap.data.names import NameIndex, is_image, plain_name
from topicap.data.read import read_dataset
from topicap.data.source import SPLIT_WORDS, Entry, Reading, Source
from topicap.io.errors import InputError, some_of
from topicap.io.folders import walk

_IMAGE_COLUMN = re.compile(r"(?i)id|(image|img|file)[ _-]?(id|name|path)?")
_SWAPPED = "If the two files are swapped, put the results first."


@dataclass(frozen=True)
class Results:
    """One system's captions. The four lists have one entry for each image, in the file's order."""

    path: Path
    ids: list[str]  # An image has the same id in all results files that are paired with one reference file.
    names: list[str]  # the path or id by which the image's file is found
    captions: list[str]
    references: list[list[str]]
    notes: list[str]
    columns: tuple[str, ...] = ()  # the column that the captions came from, if the file is a table


def read_results(path: Path, caption_column: str | None = None, encoding: str | None = None) -> Results:
    """Return the captions of a results file, without references."""
    columns = [caption_column] if caption_column else []
    reading = Reading(for_scores=True, caption_columns=columns, encoding=encoding, keeps_drafts=True)
    source = own.read_records(path, reading)
    if not isinstance(source, Source):
        source = _from_table(path, source, reading)
    repeated = [entry.id for entry in source.entries if len(entry.captions) != 1]
    if repeated:
        raise InputError(f"{_repeated_message(path, repeated)} {_SWAPPED}")
    cleaned = clean_captions(source)
    names = [str(entry.id) for entry in source.entries]
    captions = [entry.captions[0].text for entry in source.entries]
    notes = cleaned + _note_on_long("captions", captions)
    return Results(path, names, names, _cut(captions), [[] for _ in names], notes, source.caption_columns)


def _from_table(path: Path, records: list[tuple[str, dict[str, Any]]], reading: Reading) -> Source:
    """Return a table's captions, from the column that the user named or else from its only text column."""
    if records and records[0][1].get("image_id") is not None:  # COCO's results format
        reading = replace(reading, image_column="image_id")
    if not reading.caption_columns:
        candidates = _text_columns([record for _, record in records])
        if len(candidates) > 1:
            advice = "Name the one that holds the captions to score with --caption-column NAME."
            raise _several_columns(path, candidates, advice)
        reading = replace(reading, caption_columns=list(candidates))
    return own.from_records(path, records, reading)


def _several_columns(path: Path, samples: dict[str, str], advice: str) -> InputError:
    width = max(map(len, samples))
    lines = [f"  {column:{width}}  {sample:.70}" for column, sample in samples.items()]
    return InputError("\n".join([f"{path} has several columns of text:", *lines, advice]))


def _text_columns(records: list[dict[str, Any]]) -> dict[str, str]:
    """Return each column that could hold captions, with one of its values.

    A column's name is never taken as evidence for it, since `caption` often holds the true text beside a
    model's `prediction`. Only columns of ids, numbers, file names, addresses or splits are ruled out. An
    empty column counts too, since it may be that of a model which wrote nothing.
    """
    samples: dict[str, str] = {}
    filled = set()
    for record in records:
        for column, value in record.items():
            if value is not None:
                filled.add(column)
            if column not in samples and not is_mark(column) and not _IMAGE_COLUMN.fullmatch(column):
                text = _first_text(value)
                if text:
                    samples[column] = " ".join(text.split())
    if samples:
        empty = [column for column in records[-1] if column not in filled and not is_mark(column)]
        samples |= {column: "(empty)" for column in empty if not _IMAGE_COLUMN.fullmatch(column)}
    return samples


def _first_text(value: Any) -> str | None:
    """Return the first string in a cell that could be a caption. A cell of a JSON file may be a list."""
    if isinstance(value, list):
        return next(filter(None, map(_first_text, value)), None)
    if not isinstance(value, str):
        return None
    text = value.strip().lower()
    is_number = not any(map(str.isalpha, text)) or re.fullmatch(r"[-+.,\d]+e[-+]?\d+", text)
    is_file = is_image(plain_name(text)) or text.startswith(("http://", "https://"))
    return None if is_number or is_file or text in SPLIT_WORDS else value


def with_references(
    systems: Sequence[Results], path: Path, column: str | None = None, encoding: str | None = None
) -> list[Results]:
    """Return the results with each image's references, read from a file of captions or a dataset's folder."""
    in_same_file = [results for results in systems if path.is_file() and path.samefile(results.path)]
    if in_same_file and not column:
        column = _column_beside(in_same_file[0], encoding)
    images = _read_references(path, column, encoding)
    paired = []
    for results in systems:
        found = _match_images(results, images, path)
        references = [[caption.text for caption in image.captions] for image in found]
        notes = _note_on_long("references", [text for texts in references for text in texts])
        paired.append(
            replace(
                results,
                ids=[str(image.id) for image in found],
                names=[image.path for image in found],
                references=[_cut(texts) for texts in references],
                notes=[*results.notes, *notes],
            )
        )
    return paired


def _column_beside(results: Results, encoding: str | None) -> str | None:
    """Return the only other text column in the results' own file, or None if it has no other."""
    records = own.read_records(results.path, Reading(for_scores=True, encoding=encoding))
    candidates = {} if isinstance(records, Source) else _text_columns([record for _, record in records])
    others = {column: sample for column, sample in candidates.items() if column not in results.columns}
    if len(others) > 1:
        advice = "Name the one that holds the true captions with --reference-column NAME."
        raise _several_columns(results.path, others, advice)
    return next(iter(others), None)


def _read_references(path: Path, column: str | None, encoding: str | None) -> list[Entry]:
    columns = [column] if column else []
    if path.is_dir():
        dataset = read_dataset(path, caption_column=columns or None, encoding=encoding, open_images=False)
        images = [
            Entry(image.id, image.file, captions=list(image.captions))
            for image in (*dataset.images, *dataset.missing)
        ]
    else:
        source = own.read_file(path, Reading(for_scores=True, caption_columns=columns, encoding=encoding))
        clean_captions(source)
        images = source.entries
    if not images:
        raise InputError(f"{path} holds no captions")
    return images


def _match_images(results: Results, images: list[Entry], references: Path) -> list[Entry]:
    """Return the entry of the reference file that each result names, by id or by file name."""
    names = results.names
    exact = defaultdict(list)
    for image in images:
        # Karpathy's files for Flickr have no COCO id, and results refer to their images by `imgid`.
        number = image.imgid if isinstance(image.id, str) and image.imgid is not None else image.id
        for name in {str(number), image.name}:
            exact[name].append(image)
    matches = [exact[name] for name in names]
    if not all(matches):
        # Names are matched exactly or loosely for the whole file. If the two ways were mixed, an unknown id
        # could match a file that happens to have that number as its name.
        index = NameIndex((image.path, image) for image in images)
        loose = [list({e.id: e for e in (*exact[name], *index.find(name))}.values()) for name in names]
        matches = min(matches, loose, key=lambda found: found.count([]))

    ambiguous = [name for name, found in zip(names, matches, strict=True) if len(found) > 1]
    if ambiguous:
        raise InputError(f"{references} has several images that match {some_of(ambiguous)} of {results.path}")
    has_text = [any(c.text.strip() for image in found for c in image.captions) for found in matches]
    missing = [name for name, captioned in zip(names, has_text, strict=True) if not captioned]
    if missing:
        message = (
            f"{references} has no captions for {len(missing):,} of the {len(names):,} images in "
            f"{results.path}: {some_of(missing)}. The references name their images like {images[0].id}."
        )
        if any(image.awaits_review for image in images):
            message += " A model's drafts count only when `topicap review` has accepted them."
        raise InputError(f"{message} {_SWAPPED}" if len(names) > len(images) else message)
    counts = Counter(image.id for (image,) in matches)
    repeated = [name for name, (image,) in zip(names, matches, strict=True) if counts[image.id] > 1]
    if repeated:
        raise InputError(_repeated_message(results.path, list(dict.fromkeys(repeated))))
    return [image for (image,) in matches]


def find_image_files(results: Results, folder: Path) -> list[Path]:
    """Return each result's image file. A name is tried as a path from `folder`, then searched for."""
    files = {name: folder / name for name in results.names if is_image(name) and (folder / name).is_file()}
    others = [name for name in results.names if name not in files]
    if others:
        below = (parent / name for parent, names in walk(folder) for name in names if is_image(name))
        index = NameIndex((file.relative_to(folder).as_posix(), file) for file in below)
        for name in others:
            # A name with a folder must fit that folder, so that `june/1.jpg` never finds `may/1.jpg`.
            plain = plain_name(name)
            found = index.find(plain) if index.fitting(plain) else []
            if len(found) > 1:
                raise InputError(
                    f"{name} in {results.path} could be any of {some_of(found)}. "
                    "Write its path in the file, or give a narrower folder with --images."
                )
            if found:
                files[name] = found[0]
    missing = [name for name in results.names if name not in files]
    if missing:
        raise InputError(
            f"{folder} lacks {len(missing):,} of the {len(results.names):,} images in {results.path}: "
            f"{some_of(missing)}. Name the folder that holds them with --images FOLDER."
        )
    return [files[name] for name in results.names]


def _repeated_message(path: Path, images: Sequence[object]) -> str:
    return f"{path} has more than one caption for image {some_of(images)}. Keep one caption for each image."


def _cut(texts: list[str]) -> list[str]:
    """Truncate overlong texts, because ROUGE-L and METEOR take time quadratic in a caption's length."""
    return [text[:MAX_CHARACTERS] for text in texts]


def _note_on_long(what: str, texts: list[str]) -> list[str]:
    count = sum(len(text) > MAX_CHARACTERS for text in texts)
    return [f"{what} cut to their first {MAX_CHARACTERS:,} characters: {count:,}"] if count else []
