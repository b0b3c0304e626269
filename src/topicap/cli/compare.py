"""`topicap compare`: the paired difference in CIDEr between any two systems."""

import argparse
import json
from dataclasses import asdict
from pathlib import Path

from topicap.io.errors import InputError, some_of

HELP = "say whether B's captions score better than A's, on the same images"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("a", type=Path, metavar="A", help="the baseline's captions, in COCO's results format")
    parser.add_argument("b", type=Path, metavar="B", help="the method's")
    parser.add_argument("references", type=Path, metavar="REFERENCES", help="as for `topicap score`")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(args: argparse.Namespace) -> int:
    import numpy as np  # here, so that the other commands start without it

    from topicap.data.pairs import read_by_image
    from topicap.metrics.comparison import compare
    from topicap.metrics.scoring import score_captions

    a, b = read_by_image([args.a, args.b], args.references)
    if alone := sorted(a.keys() ^ b.keys()):
        raise InputError(
            f"{args.a} and {args.b} must caption the same images, but only one has {some_of(alone)}."
        )
    scored = [
        score_captions([s[name][0] for name in a], [s[name][1] for name in a], ["cider"]) for s in (a, b)
    ]
    if scored[0].values["cider"] is None:
        raise InputError("; ".join(scored[0].notes))
    found = compare(*(np.array([scores.cider_per_image]) for scores in scored))
    ciders = {"cider_a": scored[0].values["cider"], "cider_b": scored[1].values["cider"]}
    if args.json:
        print(json.dumps({"images": len(a), **ciders, **asdict(found), "verdict": found.verdict}))
        return 0
    print(f"A      {ciders['cider_a']:7.2f}  {args.a}\nB      {ciders['cider_b']:7.2f}  {args.b}")
    print(f"B - A  {found.difference:+7.2f}  CIDEr, 95% interval {found.low:+.2f} to {found.high:+.2f}")
    print(f"Verdict on B: {found.verdict}. The interval covers the {len(a):,} images, not training seeds.")
    return 0
