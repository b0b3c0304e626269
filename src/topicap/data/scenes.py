"""Generated scenes with captions, for the demo and the tests.

A scene is one or two coloured shapes on a ground. Its five captions word the same facts differently, and
nothing but the picture gives those facts away.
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
ALONE = (
    "A {0} on the {ground}.",
    "A single {0} lies on the {ground}.",
    "There is a {0} on the {ground}.",
    "The {ground} with a {0} on it.",
    "One {0} resting on the {ground}.",
    "A picture of a {0} on the {ground}.",
)
PAIRED = (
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
    ground = rng.choice(list(GROUNDS))
    picture = Image.new("RGB", (SIDE, SIDE), _vary(GROUNDS[ground], rng))
    colours = rng.sample(list(COLOURS), rng.choice((1, 2)))
    things = []
    for colour, radius, x in zip(colours, (23, 14), rng.choice(((27, 74), (69, 22))), strict=False):
        shape, y = rng.choice(SHAPES), rng.randint(radius + 4, SIDE - radius - 4)
        _draw_shape(
            ImageDraw.Draw(picture), shape, x + rng.randint(-3, 3), y, radius, _vary(COLOURS[colour], rng)
        )
        things.append(f"{colour} {shape}")
    templates = rng.sample(ALONE if len(things) == 1 else PAIRED, 5)
    return Scene(picture, [template.format(*things, ground=ground) for template in templates])


def _vary(colour: tuple[int, ...], rng: random.Random) -> tuple[int, ...]:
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
