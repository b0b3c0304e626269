"""The data for the HTML report's gallery: test images, with each row's caption, score and attention maps."""

import base64
import io
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from topicap.data.images import open_image
from topicap.data.stored import Example, read_split
from topicap.features.boxes import region_boxes
from topicap.inference.captions_file import read_captions
from topicap.io.files import RECORD_FORMAT, read_record
from topicap.io.parquet import open_parquet
from topicap.report.attention import WordAttention
from topicap.report.inputs import Gallery, RowDetails, TableRow

MAX_LEVEL = 15  # a region's attention weight is stored in four bits


def gallery_data(
    gallery: Gallery, rows: Sequence[TableRow], details: Mapping[str, RowDetails], ranking: Sequence[str]
) -> dict[str, Any]:
    """Return the JSON that `page.js` reads. Each image has a caption, a score and maps for each row.

    `ranking` holds the rows' names, with the best on validation first. The gallery opens on that row.
    """
    names = [row.name for row in rows]
    rivals = {name: _rival(name, details, ranking) for name in names}
    captions = [read_captions(row.captions[0]) for row in rows]
    scores = [
        dict(zip(own, read_record(row.scores[0], "scores")["cider_per_image"], strict=True))
        for row, own in zip(rows, captions, strict=True)
    ]
    tested = [
        image for image in read_split(gallery.dataset, "test") if all(image.id in own for own in captions)
    ]
    score_matrix = np.array([[own[image.id] for own in scores] for image in tested])
    leads = score_matrix - score_matrix[:, [names.index(rivals[name] or name) for name in names]]
    images = _most_informative(tested, score_matrix, leads, gallery.count)

    folder, pixels = gallery.source, _thumbnail_pixels(len(images))
    entries: dict[int | str, dict[str, Any]] = {}
    for image in images:
        entries[image.id] = {
            "name": image.file,
            "references": image.texts,
            "captions": [own[image.id] for own in captions],
            "cider": [round(own[image.id], 1) for own in scores],
            "looks": [None] * len(rows),
        }
        if image.key:  # With imported features, the image's file may be absent.
            entries[image.id] |= _thumbnail(folder / image.file, pixels)

    sizes = {image_id: entry["size"] for image_id, entry in entries.items() if "size" in entry}
    box_sets: dict[tuple[int, ...], int] = {}  # Images of one shape share a grid, so each set is stored once.
    for number, name in enumerate(names):
        run = details[name].attention
        if run is None:
            continue
        for image_id, words, maps in _read_attention(run, sizes):
            percentages = tuple((100 * maps.boxes).round().astype(int).flatten().tolist())
            look = [box_sets.setdefault(percentages, len(box_sets)), _pack(maps.weights)]
            if words != captions[number][image_id].split():  # Chinese, for example, has no spaces.
                look.append(words)
            entries[image_id]["looks"][number] = look
    described = [
        {
            "name": name,
            "title": details[name].title,
            "baseline": details[name].baseline,
            "rival": rivals[name],
            "rank": ranking.index(name),
            "attends": any(entry["looks"][number] for entry in entries.values()),
        }
        for number, name in enumerate(names)
    ]
    return {
        "rows": described,
        "images": list(entries.values()),
        "boxes": list(box_sets),
        "tested": len(tested),
    }


def _rival(name: str, details: Mapping[str, RowDetails], ranking: Sequence[str]) -> str:
    """Return the row against which this one is ahead or behind, unless the reader chooses another.

    That is its baseline. For a row that has none, it is the best row that builds on it, or else the best.
    """
    others = [other for other in ranking if other != name]
    methods = [other for other in others if details[other].baseline == name]
    return details[name].baseline or next(iter(methods + others), "")


def _most_informative(
    images: Sequence[Example], scores: np.ndarray, leads: np.ndarray, count: int
) -> Sequence[Example]:
    """Return up to `count` images: each row's best and worst, and those on which the rows differ most.

    `scores` and each row's `leads` over its rival are [images, rows]. The images keep their order.
    """
    if len(images) <= count:
        return images
    criteria = np.column_stack([scores, -scores, leads, -leads, -np.ptp(scores, axis=1)])
    rankings = np.argsort(criteria, axis=0, kind="stable")
    # Flattening takes the first image of every ranking, then the second of every ranking, and so on.
    picked = list(dict.fromkeys(rankings.flatten().tolist()))[:count]
    return [images[index] for index in sorted(picked)]


def _thumbnail_pixels(images: int) -> int:
    """Return the longer side of a thumbnail. More images get smaller ones, to keep the page small."""
    if images <= 150:
        return 360
    return 260 if images <= 400 else 200


def _thumbnail(path: Path, pixels: int) -> dict[str, Any]:
    """Return the photograph's original size, and a small copy of it as WebP in base64."""
    photo, encoded = open_image(path), io.BytesIO()
    size = photo.size
    photo.thumbnail((pixels, pixels))
    photo.save(encoded, "WEBP", quality=55)
    return {"size": size, "webp": base64.b64encode(encoded.getvalue()).decode()}


def _read_attention(
    run: Path, sizes: Mapping[int | str, tuple[int, int]]
) -> Iterator[tuple[int | str, list[str], WordAttention]]:
    """Yield the id, the words and the maps of each image in `sizes` whose regions have known boxes."""
    with open_parquet(run / "attention.parquet", RECORD_FORMAT) as file:
        origin = json.loads(file.schema_arrow.metadata[b"origin"])
        for batch in file.iter_batches(100):
            for record in batch.to_pylist():
                if record["id"] not in sizes or not record["words"]:
                    continue
                detected = None if record["boxes"] is None else np.array(record["boxes"]).reshape(-1, 4)
                boxes = region_boxes(origin, detected, sizes[record["id"]])
                if boxes is not None:
                    weights = np.array(record["weights"], np.float32).reshape(len(record["words"]), -1)
                    yield record["id"], record["words"], WordAttention(boxes, weights)


def _pack(weights: np.ndarray) -> str:
    """Encode [words, regions] in base64, two weights to a byte, each relative to its word's largest."""
    largest = np.maximum(weights.max(1, keepdims=True), 1e-12)
    levels = (MAX_LEVEL * weights / largest).round().astype(np.uint8).flatten()
    pairs = np.pad(levels, (0, len(levels) % 2)).reshape(-1, 2)
    return base64.b64encode((pairs[:, 0] << 4 | pairs[:, 1]).tobytes()).decode()
