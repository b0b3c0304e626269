"""Pairing the captions of a results file with the references of their images."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from topicap.data.captions import limit_captions
from topicap.data.formats import own
from topicap.data.names import NameIndex
from topicap.data.read import read_dataset
from topicap.data.source import Entry, Reading, Source
from topicap.io.errors import InputError, some_of

_SWAPPED = "If the two files are swapped, put the results first."


def read_pairs(results: Path, references: Path) -> tuple[list[str], list[list[str]]]:
    """The captions in `results`, and the references of each one's image."""
    (pairs,) = read_by_image([results], references)
    return [caption for caption, _ in pairs.values()], [truths for _, truths in pairs.values()]


def read_by_image(systems: Sequence[Path], references: Path) -> list[dict[str, tuple[str, list[str]]]]:
    """The same for each results file, under the name that `references` has for the image."""
    read = [_read_results(results) for results in systems]  # first, as this is quick and sees swapped files
    images = _read_references(references)
    paired = []
    for results, captions in zip(systems, read, strict=True):
        found = _images_named([name for name, _ in captions], results, images, references)
        paired.append(
            {
                str(image.id): (candidate, [caption.text for caption in image.captions])
                for image, (_, candidate) in zip(found, captions, strict=True)
            }
        )
    return paired


def _images_named(names: list[str], results: Path, images: list[Entry], references: Path) -> list[Entry]:
    exact = defaultdict(list)
    for image in images:
        number = image.imgid if isinstance(image.id, str) and image.imgid is not None else image.id
        for name in {str(number), image.name}:
            exact[name].append(image)
    matches = [exact[name] for name in names]
    if not all(matches):
        # One rule serves the whole file. Otherwise a stray id could land on a file that has that number.
        index = NameIndex((image.path, image) for image in images)
        loose = [list({e.id: e for e in (*exact[name], *index.find(name))}.values()) for name in names]
        matches = min(matches, loose, key=lambda found: found.count([]))
    if unclear := [name for name, found in zip(names, matches, strict=True) if len(found) > 1]:
        raise InputError(f"{references} has several images that match {some_of(unclear)} of {results}")
    captioned = [any(c.text.strip() for image in found for c in image.captions) for found in matches]
    if missing := [name for name, has_text in zip(names, captioned, strict=True) if not has_text]:
        raise InputError(
            f"{references} has no captions for {len(missing):,} of the {len(names):,} images in {results}: "
            f"{some_of(missing)}. Its own images are named like {images[0].id}."
            + f" {_SWAPPED}"
            * (len(names) > len(images))
        )
    counts = Counter(image.id for (image,) in matches)
    if repeated := [name for name, (image,) in zip(names, matches, strict=True) if counts[image.id] > 1]:
        raise InputError(
            f"{results} has more than one caption for image {some_of(list(dict.fromkeys(repeated)))}. "
            "Keep one caption an image."
        )
    return [image for (image,) in matches]


def _read_results(path: Path) -> list[tuple[str, str]]:
    """COCO's results format has `image_id` and `caption`, whatever other columns stand beside them."""
    reading = Reading(for_scores=True)
    if not isinstance(source := own.read_records(path, reading), Source):
        first = source[0][1] if source else {}
        image = "image_id" if first.get("image_id") is not None else None
        reading = replace(reading, image_column=image, caption_columns=["caption"] * ("caption" in first))
        source = own.from_records(path, source, reading)
    limit_captions(source)
    if repeated := [entry.id for entry in source.entries if len(entry.captions) != 1]:
        raise InputError(
            f"{path} has more than one caption for image {some_of(repeated)}. Keep one caption an image. "
            f"{_SWAPPED}"
        )
    return [(str(entry.id), entry.captions[0].text) for entry in source.entries]


def _read_references(path: Path) -> list[Entry]:
    if not path.is_dir():
        source = own.read_file(path, Reading(for_scores=True))
        limit_captions(source)
        images = source.entries
    else:
        dataset = read_dataset(path, open_images=False)
        images = [
            Entry(image.id, image.file, captions=list(image.captions))
            for image in (*dataset.images, *dataset.missing)
        ]
    if not images:
        raise InputError(f"{path} holds no captions")
    return images
