"""The report's gallery: test images, each row's caption, and where it looked for each word."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from topicap.data.images import open_image
from topicap.features.store import FeatureStore
from topicap.inference.captioner import Captioner
from topicap.report.attention import looks
from topicap.report.gallery import Gallery, first_images, root_of
from topicap.report.table import Described, captions_in, row_name

SIDE = 360


def gallery_of(gallery: Gallery, rows: Sequence[Described]) -> list[dict[str, Any]]:
    said = [captions_in(row["captions"][0]) for row in rows]
    images = first_images(gallery, lambda image: all(image.id in captions for captions in said))
    photos: list[dict[str, Any]] = []
    for image in images:
        photo, encoded = open_image(root_of(gallery) / image.file), io.BytesIO()
        size = photo.size
        photo.thumbnail((SIDE, SIDE))
        photo.save(encoded, "JPEG", quality=80)
        jpeg = base64.b64encode(encoded.getvalue()).decode()
        photos.append(
            {"name": image.file, "size": size, "jpeg": jpeg, "truth": image.texts[0], "captions": []}
        )
    for row, captions in zip(rows, said, strict=True):  # one model in memory at a time
        model = Captioner.load(Path(row["captioners"][0], "model"), torch.device("cpu"))
        store = FeatureStore(Path(row["store"]))
        for image, shown in zip(images, photos, strict=True):
            found = looks(model, store[store.key_of(image)], captions[image.id], shown["size"])
            rounded = found and {
                name: values.astype(float).round(3).tolist() for name, values in found._asdict().items()
            }
            shown["captions"].append(
                {"row": row_name(row), "words": captions[image.id].split(), "looks": rounded}
            )
    return photos
