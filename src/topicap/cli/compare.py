"""`topicap compare`: the paired difference in CIDEr between any two systems."""

import argparse
import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING

from topicap.io.errors import InputError, some_of

if TYPE_CHECKING:
    from topicap.metrics.scoring import Scores

HELP = "compare the CIDEr of two systems' captions of the same images"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("a", type=Path, metavar="A", help="the baseline's captions, in COCO's results format")
    parser.add_argument("b", type=Path, metavar="B", help="the method's")
    parser.add_argument("references", type=Path, metavar="REFERENCES", help="as for `topicap score`")
    for side in "ab":
        parser.add_argument(
            f"--more-{side}",
            type=Path,
            nargs="+",
            action="extend",
            default=[],
            metavar="FILE",
            help=f"the captions of {side.upper()} when it is trained with other seeds, one file for each",
        )
    parser.add_argument(
        "--untrained-a", action="store_true", help="A needs no training, so it has no seed that could vary"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(args: argparse.Namespace) -> int:
    import numpy as np  # here, so that the other commands start without it

    from topicap.metrics.comparison import NEEDS_SEEDS, compare

    files_a, files_b = [args.a, *args.more_a], [args.b, *args.more_b]
    for files in (files_a, files_b):
        if len({file.resolve() for file in files}) < len(files):
            raise InputError(f"A file is given twice for the system {files[0]}. Give one file for each seed.")
    scored = _score([*files_a, *files_b], args.references)
    systems = scored[: len(files_a)], scored[len(files_a) :]
    a, b = (np.array([scores.cider_per_image for scores in seeds]) for seeds in systems)
    cider_a, cider_b = (fmean(scores.values["cider"] or 0.0 for scores in seeds) for seeds in systems)
    found = compare(a, b, baseline_trained=not args.untrained_a)
    images = a.shape[1]

    if args.json:
        print(json.dumps({"images": images, "cider_a": cider_a, "cider_b": cider_b, **asdict(found)}))
        return 0
    print(f"A      {cider_a:7.2f}  {' '.join(map(str, files_a))}")
    print(f"B      {cider_b:7.2f}  {' '.join(map(str, files_b))}")
    print(f"B - A  {found.difference:+7.2f}  CIDEr, 95% interval {found.low:+.2f} to {found.high:+.2f}")
    print(f"Verdict on B: {found.verdict}. The interval covers {found.covers} ({images:,} images).")
    if found.verdict == NEEDS_SEEDS:
        print(
            "Another seed can move a trained system's score by more than this interval. Train both with more "
            "seeds, and give those captions with --more-a and --more-b. If A needs no training, add "
            "--untrained-a."
        )
    return 0


def _score(files: Sequence[Path], references: Path) -> list["Scores"]:
    """Score each file, with the images in the same order for all."""
    from topicap.data.pairs import read_by_image
    from topicap.metrics.scoring import score_captions

    systems = read_by_image(files, references)
    names = list(systems[0])
    for file, system in zip(files, systems, strict=True):
        if unpaired := sorted(system.keys() ^ set(names)):
            raise InputError(
                f"{files[0]} and {file} must caption the same images, but only one has {some_of(unpaired)}."
            )
    truths = [systems[0][name][1] for name in names]
    scored = [score_captions([system[name][0] for name in names], truths, ["cider"]) for system in systems]
    if scored[0].values["cider"] is None:
        raise InputError("; ".join(scored[0].notes))
    return scored
