"""Figures of test images with text under them. They show the first images of the split, not chosen ones."""

import textwrap
from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from pathlib import Path

from matplotlib.figure import Figure

from topicap.data.images import open_image
from topicap.data.stored import Example, read_split
from topicap.inference.captions_file import read_captions
from topicap.io.errors import InputError
from topicap.report.inputs import Gallery
from topicap.report.plots import save

LINE_INCHES = 0.17


def root_of(gallery: Gallery) -> Path:
    return gallery.source


def first_images(gallery: Gallery, usable: Callable[[Example], bool]) -> list[Example]:
    """Imported features need no image files, so there may be none to show."""
    present = (image for image in read_split(gallery.dataset, "test") if image.key)
    return list(islice(filter(usable, present), gallery.count))


def draw_gallery(
    path: Path, gallery: Gallery, images: Sequence[Example], texts: Sequence[Mapping[str, str]]
) -> None:
    """Under each image, its first true caption and then its `texts`, each after its label."""
    if not images:
        raise InputError(f"{path.name} shows test images, and {gallery.source} holds none of their files.")
    root = root_of(gallery)
    blocks = [
        [
            (label, textwrap.wrap(text, 42))
            for label, text in {"true caption": image.texts[0], **written}.items()
        ]
        for image, written in zip(images, texts, strict=True)
    ]
    lines = max(sum(len(wrapped) + 1.4 for _, wrapped in block) for block in blocks)
    figure = Figure(figsize=(3.1 * len(images), 2.6 + LINE_INCHES * lines), layout="constrained")
    grid = figure.subplots(2, len(images), squeeze=False, height_ratios=[2.4, LINE_INCHES * lines])
    for above, below, image, block in zip(*grid, images, blocks, strict=True):
        above.imshow(open_image(root / image.file))
        below.set_ylim(lines, 0)
        line = 0.0
        for label, wrapped in block:
            below.text(0, line, label, va="top", fontsize=9, weight="bold", parse_math=False)
            below.text(0, line + 1, "\n".join(wrapped), va="top", fontsize=9, parse_math=False)
            line += len(wrapped) + 1.4
        above.set_axis_off()
        below.set_axis_off()
    save(figure, path)


def draw_side_by_side(path: Path, gallery: Gallery, captions: Mapping[str, Path]) -> None:
    written = {model: read_captions(folder) for model, folder in captions.items()}
    images = first_images(gallery, lambda image: all(image.id in found for found in written.values()))
    draw_gallery(
        path,
        gallery,
        images,
        [{model: found[image.id] for model, found in written.items()} for image in images],
    )
