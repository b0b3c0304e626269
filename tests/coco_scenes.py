"""The demo's scenes under COCO 2014's names, for tests that need a dataset laid out as COCO is."""

import random

from topicap.data.scenes import SIDE, draw_scene
from topicap.io.files import write_json, write_text


def write_scenes(folder, counts, seed):
    """Write `counts[split]` scenes for each split. As in COCO, validation and test share one folder."""
    first = 1
    for part, splits in {"train2014": ("train",), "val2014": ("val", "test")}.items():
        (folder / part).mkdir(parents=True, exist_ok=True)
        images, annotations = [], []
        for split in splits:
            names = {n: f"COCO_{part}_{n:012d}.jpg" for n in range(first, first + counts[split])}
            first += counts[split]
            for number, name in names.items():
                scene = draw_scene(random.Random(f"{seed} {number}"))
                scene.picture.save(folder / part / name, quality=92)
                images.append({"id": number, "file_name": name, "width": SIDE, "height": SIDE})
                annotations += [
                    {"id": 5 * number + n, "image_id": number, "caption": caption}
                    for n, caption in enumerate(scene.captions)
                ]
            write_text(folder / f"{split}.txt", "".join(f"{name}\n" for name in names.values()))
        write_json(
            folder / "annotations" / f"captions_{part}.json",
            {"info": {"synthetic": True}, "images": images, "annotations": annotations},
        )
