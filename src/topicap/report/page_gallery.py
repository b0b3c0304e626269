"""The report's gallery: test images, each row's caption, and where it looked for each word."""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import Any

from topicap.data.images import open_image
from topicap.inference.captions_file import read_captions
from topicap.report.attention import word_attention
from topicap.report.gallery import first_images, root_of
from topicap.report.inputs import Gallery, TableRow, TrainedModel

SIDE = 360


def gallery_of(
    gallery: Gallery, rows: Sequence[TableRow], models: Mapping[str, TrainedModel]
) -> list[dict[str, Any]]:
    written = [read_captions(row.captions[0]) for row in rows]
    images = first_images(gallery, lambda image: all(image.id in captions for captions in written))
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
    for row, captions in zip(rows, written, strict=True):  # one model in memory at a time
        model = models[row.name].load()
        for image, features, shown in zip(images, models[row.name].features_of(images), photos, strict=True):
            found = word_attention(model, features, captions[image.id], shown["size"])
            rounded = found and {
                name: values.astype(float).round(3).tolist() for name, values in found._asdict().items()
            }
            words = model.tokenizer.words_of(captions[image.id])
            shown["captions"].append({"row": row.name, "words": words, "looks": rounded})
    return photos
