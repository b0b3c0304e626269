"""Generated scenes with captions, for the demo and the tests.

A scene shows one or two coloured shapes on a background such as grass. Its five captions describe it in
different words. File names reveal nothing, so a model must look at the picture to caption it correctly.
"""

import random
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, ImageDraw

from topicap.data.dataset import SPLITS
from topicap.io.files import write_json, write_text

SIDE = 96
COLOURS = {
    "red": (220, 40, 40),
    "blue": (40, 70, 225),
    "yellow": (245, 220, 40),
    "purple": (160, 50, 200),
    "black": (20, 20, 20),
}
GROUNDS = {"grass": (70, 150, 70), "sand": (205, 175, 130), "snow": (240, 242, 248), "water": (110, 195, 215)}
SHAPES = ("ball", "ring", "bar")
ONE_SHAPE_TEMPLATES = (
    "A {0} on the {ground}.",
    "A single {0} lies on the {ground}.",
    "There is a {0} on the {ground}.",
    "The {ground} with a {0} on it.",
    "One {0} resting on the {ground}.",
    "A picture of a {0} on the {ground}.",
)
TWO_SHAPE_TEMPLATES = (
    "A {0} and a {1} on the {ground}.",
    "A large {0} next to a small {1} on the {ground}.",
    "There is a {0} near a {1} on the {ground}.",
    "The {ground} with a {0} and a {1}.",
    "A small {1} lies beside a {0} on the {ground}.",
    "A picture of a {0} and a {1} on the {ground}.",
)


@dataclass(frozen=True)
class Scene:
    picture: Image.Image
    captions: list[str]


def draw_scene(rng: random.Random) -> Scene:
    """Return a random scene and five captions of it."""
    ground = rng.choice(list(GROUNDS))
    picture = Image.new("RGB", (SIDE, SIDE), _jitter(GROUNDS[ground], rng))
    colours = rng.sample(list(COLOURS), rng.choice((1, 2)))
    things = []
    radii = (23, 14)  # the first shape is the large one
    x_positions = rng.choice(((27, 74), (69, 22)))  # the large shape is on the left or on the right
    for colour, radius, x in zip(colours, radii, x_positions, strict=False):
        shape = rng.choice(SHAPES)
        y = rng.randint(radius + 4, SIDE - radius - 4)
        _draw_shape(
            ImageDraw.Draw(picture), shape, x + rng.randint(-3, 3), y, radius, _jitter(COLOURS[colour], rng)
        )
        things.append(f"{colour} {shape}")
    templates = rng.sample(ONE_SHAPE_TEMPLATES if len(things) == 1 else TWO_SHAPE_TEMPLATES, 5)
    return Scene(picture, [template.format(*things, ground=ground) for template in templates])


def _jitter(colour: tuple[int, ...], rng: random.Random) -> tuple[int, ...]:
    """Return the colour with each channel changed at random by up to 10."""
    return tuple(min(255, max(0, channel + rng.randint(-10, 10))) for channel in colour)


def _draw_shape(
    pen: ImageDraw.ImageDraw, shape: str, x: int, y: int, r: int, colour: tuple[int, ...]
) -> None:
    if shape == "bar":
        pen.rectangle((x - r // 4, y - r, x + r // 4, y + r), fill=colour)
    else:
        pen.ellipse((x - r, y - r, x + r, y + r), colour if shape == "ball" else None, colour, width=r // 4)


def write_scenes(folder: Path, counts: Mapping[str, int], seed: int) -> None:
    """Write `counts[split]` scenes for each split, as `train/scene-0001.jpg` and so on.

    `annotations/captions.json` holds the captions in COCO's format. `train.txt`, `val.txt` and `test.txt`
    list the splits.
    """
    images, annotations = [], []
    first = 1
    for split in SPLITS:
        (folder / split).mkdir(parents=True, exist_ok=True)
        files = {number: f"{split}/scene-{number:04d}.jpg" for number in range(first, first + counts[split])}
        first += counts[split]
        for number, file in files.items():
            scene = draw_scene(random.Random(f"{seed} {number}"))
            scene.picture.save(folder / file, quality=92)
            images.append({"id": number, "file_name": file})
            annotations += [{"image_id": number, "caption": caption} for caption in scene.captions]
        write_text(folder / f"{split}.txt", "".join(f"{file}\n" for file in files.values()))
    write_json(
        folder / "annotations" / "captions.json",
        {"info": {"synthetic": True}, "images": images, "annotations": annotations},
    )
