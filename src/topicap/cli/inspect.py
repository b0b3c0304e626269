"""`topicap inspect`: what would be read from a dataset."""

import argparse
import json
from dataclasses import replace
from pathlib import Path

from topicap.data.dataset import SPLITS, Dataset, Split
from topicap.data.read import read_dataset

HELP = "show the images, captions and problems that would be read from a dataset"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dataset", type=Path, metavar="DATASET", help="the dataset's folder")
    parser.add_argument(
        "--splits",
        type=Path,
        metavar="PATH",
        help="Karpathy's JSON or a folder of split lists, kept elsewhere",
    )
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--quick", action="store_true", help="do not open the images")


def run(args: argparse.Namespace) -> int:
    dataset = read_dataset(args.dataset, args.splits)
    if not args.quick:
        from topicap.data.image_check import image_problems  # here, so that other commands start sooner

        dataset = replace(dataset, problems=(*dataset.problems, *image_problems(dataset)))
    print(_as_json(dataset) if args.json else _as_text(dataset))
    return 0


def _counts(dataset: Dataset, split: Split) -> dict[str, int]:
    images = [image for image in dataset.images if image.split == split]
    return {"images": len(images), "captions": sum(len(image.captions) for image in images)}


def _as_json(dataset: Dataset) -> str:
    splits = {split: _counts(dataset, split) for split in SPLITS}
    summary = {
        "name": dataset.name,
        "split": dataset.split_name,
        "splits": splits,
        "problems": dataset.problems,
    }
    return json.dumps(summary, indent=2)


def _as_text(dataset: Dataset) -> str:
    remark = " (the dataset has none of its own; see --splits)" if dataset.split_name == "seeded" else ""
    lines = [
        f"dataset  {dataset.name}",
        f"folder   {dataset.root}",
        f"split    {dataset.split_name}{remark}",
        "",
        f"{'':5}{'images':>10}{'captions':>10}",
        *("{:5}{images:>10,}{captions:>10,}".format(split, **_counts(dataset, split)) for split in SPLITS),
        "",
        "Problems:" if dataset.problems else "No problems.",
        *(f"  {problem}" for problem in dataset.problems),
    ]
    return "\n".join(lines)
