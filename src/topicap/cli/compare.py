"""`topicap compare`: the difference between two systems' scores on the same images, with its interval."""

import argparse
import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from topicap.cli.score import add_scoring_options, read_systems, score_system
from topicap.io.errors import InputError, some_of

if TYPE_CHECKING:
    from topicap.metrics.pairing import Results

HELP = "compare the scores of two systems' captions of the same images"
LABELS = {"cider": "CIDEr", "rouge_l": "ROUGE-L", "spice": "SPICE"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("a", type=Path, metavar="A", help="the baseline's captions, as for `topicap score`")
    parser.add_argument("b", type=Path, metavar="B", help="the captions to compare with the baseline's")
    parser.add_argument(
        "references", type=Path, nargs="?", metavar="REFERENCES", help="the true captions of the images"
    )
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
    parser.add_argument(
        "--metrics",
        nargs="+",
        metavar="METRIC",
        help="any of cider, rouge_l, spice, siglip_score, or module:Class for your own "
        "(default: cider, or siglip_score if there are no references)",
    )
    add_scoring_options(parser)


def run(args: argparse.Namespace) -> int:
    from topicap.metrics.comparison import NEEDS_SEEDS

    files_a, files_b = [args.a, *args.more_a], [args.b, *args.more_b]
    for files in (files_a, files_b):
        if len({file.resolve() for file in files}) < len(files):
            raise InputError(f"A file is given twice for the system {files[0]}. Give one file for each seed.")
    metrics = args.metrics or ["cider" if args.references else "siglip_score"]
    systems = read_systems([*files_a, *files_b], metrics, args)
    _check_same_images(systems)
    by_metric, images = _compare(systems, len(files_a), metrics, args), len(systems[0].ids)

    if args.json:
        output: dict[str, Any] = {"images": images}
        if "cider" in by_metric:  # CIDEr's figures also stand at the top level
            cider = dict(by_metric["cider"])
            output |= {"cider_a": cider.pop("a"), "cider_b": cider.pop("b"), **cider}
        print(json.dumps(output | {"metrics": by_metric}))
        return 0
    for name, found in by_metric.items():
        interval = f"95% interval {found['low']:+.2f} to {found['high']:+.2f}"
        print(f"A      {found['a']:7.2f}  {' '.join(map(str, files_a))}")
        print(f"B      {found['b']:7.2f}  {' '.join(map(str, files_b))}")
        print(f"B - A  {found['difference']:+7.2f}  {LABELS.get(name, name)}, {interval}")
        print(f"Verdict on B: {found['verdict']}. The interval covers {found['covers']} ({images:,} images).")
    if any(found["verdict"] == NEEDS_SEEDS for found in by_metric.values()):
        print(
            "Another seed can move a trained system's score by more than this interval. Train both with more "
            "seeds, and give those captions with --more-a and --more-b. If A needs no training, add "
            "--untrained-a."
        )
    return 0


def _check_same_images(systems: Sequence["Results"]) -> None:
    first = systems[0]
    for other in systems[1:]:
        unpaired = sorted(set(first.ids) ^ set(other.ids))
        if unpaired:
            raise InputError(
                f"{first.path} and {other.path} must caption the same images, "
                f"but only one has {some_of(unpaired)}."
            )
    if len(first.ids) < 2:
        raise InputError(f"{first.path} has a single image, and a comparison needs at least two.")


def _compare(
    systems: Sequence["Results"], seeds_of_a: int, metrics: Sequence[str], args: argparse.Namespace
) -> dict[str, dict[str, Any]]:
    """Return both systems' means and their comparison for each metric. A's files come first in `systems`."""
    import numpy as np  # imported here so that the other commands start without it

    from topicap.metrics.comparison import compare
    from topicap.metrics.scoring import metric_classes

    scored = [score_system(results, metrics, args) for results in systems]
    by_metric = {}
    for cls in metric_classes(metrics).values():
        by_file = []
        for results, scores in zip(systems, scored, strict=True):
            if cls.name not in scores.per_image:
                cause = "its score is not a mean over images"
                if cls.name in scores.values and scores.values[cls.name] is None:
                    cause = "; ".join(scores.notes)
                raise InputError(f"{cls.name} cannot be compared: {cause}. Take it out of --metrics.")
            by_id = dict(zip(results.ids, scores.per_image[cls.name], strict=True))
            by_file.append([by_id[image] for image in systems[0].ids])
        a, b = np.array(by_file[:seeds_of_a]), np.array(by_file[seeds_of_a:])
        found = compare(a, b, baseline_trained=not args.untrained_a, higher_is_better=cls.higher_is_better)
        by_metric[cls.name] = {"a": float(a.mean()), "b": float(b.mean()), **asdict(found)}
    return by_metric
