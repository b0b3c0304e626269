"""How the time to read and to score grows with ten times the images or the captions."""

import csv
import json
import random
import tempfile
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from time import process_time

from topicap.data.read import read_dataset
from topicap.metrics.pairing import read_results, with_references
from topicap.metrics.scoring import score_captions

IMAGES = 2_000  # a usual folder of one's own photographs
SCORED = 500  # a usual test split of such a folder
ENGLISH = [f"{a}{b}{c}" for a in "bcdfglmprst" for b in "aeiou" for c in ("n", "ck", "ll", "st")]
CHINESE = ["一个", "男孩", "女孩", "小狗", "在", "草地", "海边", "奔跑", "玩耍", "的", "红色", "衣服"]
Work = Callable[[], object]


def _captions(count: int, words: list[str] = ENGLISH) -> list[str]:
    draw, space = random.Random(count), " " if words is ENGLISH else ""
    return [space.join(draw.choices(words, k=11)) + "." for _ in range(count)]


def _touch(file: Path) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.touch()


def _sheet(
    root: Path, images: int, each: int = 5, file: str = "{}.jpg", above: str = "", words: list[str] = ENGLISH
) -> Work:
    for number in range(images):
        _touch(root / file.format(number))
    captions = enumerate(_captions(images * each, words))
    with (root / "captions.csv").open("w", encoding="utf-8", newline="") as sheet:
        csv.writer(sheet).writerows(
            [("image", "caption"), *((above + file.format(at // each), text) for at, text in captions)]
        )
    return partial(read_dataset, root, open_images=False)


def _sidecars(root: Path, images: int) -> Work:
    for number, text in enumerate(_captions(images)):
        _touch(file := root / f"{number % 12}/{number}.jpg")
        file.with_suffix(".txt").write_text(text)
    return partial(read_dataset, root, open_images=False)


def _coco(root: Path, images: int) -> Work:
    listed = [{"id": number, "file_name": f"{number:012}.jpg"} for number in range(images)]
    for image in listed:
        _touch(root / f"train2017/{image['file_name']}")
    annotations = [{"image_id": at // 5, "caption": text} for at, text in enumerate(_captions(5 * images))]
    (root / "captions_train2017.json").write_text(json.dumps({"images": listed, "annotations": annotations}))
    return partial(read_dataset, root, open_images=False)


def _scores(root: Path, images: int) -> Work:
    captions = _captions(6 * images)
    references = {f"{n}/front.jpg": captions[6 * n + 1 : 6 * n + 6] for n in range(images)}
    results = [{"image_id": f"all/{n}/front.jpg", "caption": captions[6 * n]} for n in range(images)]
    files = root / "results.json", root / "references.json"
    for file, content in zip(files, (results, references), strict=True):
        file.write_text(json.dumps(content))

    def score() -> object:
        (paired,) = with_references([read_results(files[0])], files[1])
        return score_captions(paired.captions, paired.references, ["bleu", "rouge_l", "cider"])

    return score


CASES: dict[str, tuple[Callable[[Path, int], Work], int]] = {
    "a sheet, by images": (_sheet, IMAGES),
    "a sheet, by captions of each image": (lambda root, each: _sheet(root, IMAGES, each), 5),
    "a sheet in Chinese": (partial(_sheet, words=CHINESE), IMAGES),
    "images that all have one file name": (partial(_sheet, each=1, file="{}/front.jpg"), IMAGES),
    "the same, by paths of another computer": (
        partial(_sheet, each=1, file="{}/a.jpg", above="D:/x/"),
        IMAGES,
    ),
    "a text file beside each image": (_sidecars, IMAGES),
    "COCO's annotations": (_coco, IMAGES),
    "pairing and scoring": (_scores, SCORED),
}


def _seconds(work: Work) -> float:
    """Return this process's CPU time, which excludes other programs and Java's tokenizer."""
    started = process_time()
    work()
    return process_time() - started


def run(options: Namespace) -> None:
    print(f"{'median CPU seconds':40}{'usual':>8}{'time':>8}{'at 10×':>8}{'ratio':>8}")
    for name, (prepare, usual) in CASES.items():
        with tempfile.TemporaryDirectory() as few, tempfile.TemporaryDirectory() as many:
            works = prepare(Path(few), usual), prepare(Path(many), 10 * usual)
            times = [[_seconds(work) for work in works] for _ in range(options.repeats)]
        short, long = map(median, zip(*times, strict=True))
        print(f"{name:40}{usual:8,}{short:8.2f}{long:8.2f}{long / short:8.1f}", flush=True)
