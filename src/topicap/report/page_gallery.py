"""The data of the report's gallery: test images, every row's caption and score, and where it looked."""

import base64
import io
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from topicap.data.images import open_image
from topicap.data.stored import Example, read_split
from topicap.inference.captions_file import read_captions
from topicap.io.records import read_record
from topicap.report.attention import boxes_of
from topicap.report.gallery import root_of
from topicap.report.inputs import Gallery, TableRow, TrainedModel

SIDES = ((150, 360), (400, 260), (10**9, 200))  # the more images, the smaller, so that the page stays small
BATCH, LEVELS = 50, 15  # a region's weight is stored in four bits


def gallery_of(
    gallery: Gallery, rows: Sequence[TableRow], models: Mapping[str, TrainedModel]
) -> dict[str, Any]:
    """Each row has its first seed. Lists within an image are in the order of the rows."""
    written = [read_captions(row.captions[0]) for row in rows]
    scores = [
        dict(zip(captions, read_record(row.scores[0], "scores")["cider_per_image"], strict=True))
        for row, captions in zip(rows, written, strict=True)
    ]
    every = [
        image for image in read_split(gallery.dataset, "test") if all(image.id in own for own in written)
    ]
    images = _most_telling(
        every, np.array([[own[image.id] for own in scores] for image in every]), gallery.count
    )
    side, root = next(side for most, side in SIDES if len(images) <= most), root_of(gallery)
    entries: list[dict[str, Any]] = [
        {"name": image.file, "references": image.texts, "captions": [own[image.id] for own in written]}
        | {"cider": [round(own[image.id], 1) for own in scores], "looks": [None] * len(rows)}
        | (_thumbnail(root / image.file, side) if image.key else {})  # imported features need no image files
        for image in images
    ]
    boxes: dict[tuple[int, ...], int] = {}  # the images of a grid share theirs
    shown = [(image, entry) for image, entry in zip(images, entries, strict=True) if image.key]
    for number, row in enumerate(rows):
        if not (row.is_pretrained or row.is_nearest):  # they have no attention, and are slow to load
            for entry, own_boxes, look in _looks(models[row.name], shown, number):
                entry["looks"][number] = [boxes.setdefault(own_boxes, len(boxes)), *look]
    return {"rows": [row.name for row in rows], "images": entries, "boxes": list(boxes), "tested": len(every)}


def _most_telling(images: Sequence[Example], scores: np.ndarray, count: int) -> Sequence[Example]:
    """Of more than `count`, each row's best and worst and those on which the rows differ most, in their
    order.
    """
    if len(images) <= count:
        return images
    orders = np.argsort(np.column_stack([scores, -scores, -np.ptp(scores, axis=1)]), 0, kind="stable")
    return [images[place] for place in sorted(list(dict.fromkeys(orders.flatten().tolist()))[:count])]


def _thumbnail(path: Path, side: int) -> dict[str, Any]:
    photo, encoded = open_image(path), io.BytesIO()
    size = photo.size
    photo.thumbnail((side, side))
    photo.save(encoded, "WEBP", quality=55)
    return {"size": size, "webp": base64.b64encode(encoded.getvalue()).decode()}


def _looks(
    trained: TrainedModel, shown: Sequence[tuple[Example, dict[str, Any]]], row: int
) -> Iterator[tuple[dict[str, Any], tuple[int, ...], list[Any]]]:
    """For each entry, its boxes in percent; then its weights, and its words if spaces do not tell them."""
    model = trained.load()
    for batch in (shown[at : at + BATCH] for at in range(0, len(shown), BATCH)):
        features, captions = (
            trained.features_of([i for i, _ in batch]),
            [entry["captions"][row] for _, entry in batch],
        )
        if (attention := model.attention(features, captions)) is None:
            return
        for (_, entry), own, caption, weights in zip(batch, features, captions, attention, strict=True):
            if (boxes := boxes_of(model.origin, own, entry["size"])) is None:
                return
            words = model.tokenizer.words_of(caption)
            look = [_packed(weights.float().numpy()), *([words] if words != caption.split() else [])]
            yield entry, tuple((100 * boxes).round().astype(int).flatten().tolist()), look


def _packed(weights: np.ndarray) -> str:
    """[words, regions], each against its word's largest, two to a byte."""
    levels = (
        (LEVELS * weights / np.maximum(weights.max(1, keepdims=True), 1e-12))
        .round()
        .astype(np.uint8)
        .flatten()
    )
    pairs = np.pad(levels, (0, len(levels) % 2)).reshape(-1, 2)
    return base64.b64encode((pairs[:, 0] << 4 | pairs[:, 1]).tobytes()).decode()
