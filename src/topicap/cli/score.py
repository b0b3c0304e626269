"""`topicap score`: the table's metrics for any file of generated captions."""

import argparse
import json
import os
import sys
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from topicap.cli.dataset_options import flags_of
from topicap.io.errors import InputError

if TYPE_CHECKING:
    from topicap.metrics.pairing import Results
    from topicap.metrics.scoring import Scores

HELP = "score generated captions against reference captions, or against their images"
METRIC_NAMES = "bleu, meteor, rouge_l, cider, spice, siglip_score, or module:Class for your own"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "results",
        type=Path,
        metavar="RESULTS",
        help='the captions to score: a CSV file, {id: caption}, or [{"image_id": id, "caption": text}]',
    )
    parser.add_argument(
        "references",
        type=Path,
        nargs="?",
        metavar="REFERENCES",
        help="the true captions: a dataset's folder or a file of captions. siglip_score needs none",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object with the table's columns")
    parser.add_argument(
        "--metrics",
        nargs="+",
        metavar="METRIC",
        help=f"any of {METRIC_NAMES} (default: the first five, or siglip_score if there are no references)",
    )
    add_scoring_options(parser)


def add_scoring_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that `topicap score` and `topicap compare` share."""
    parser.add_argument("--encoding", metavar="NAME", help="the encoding of files that are not in UTF-8")
    parser.add_argument(
        "--caption-column", metavar="NAME", help="the column to score, if the results have several with text"
    )
    parser.add_argument(
        "--reference-column", metavar="NAME", help="the column of REFERENCES that holds the true captions"
    )
    parser.add_argument(
        "--images",
        type=Path,
        metavar="FOLDER",
        help="where the images are, for metrics that read them "
        "(default: the folder of REFERENCES, or else that of the results)",
    )
    parser.add_argument(
        "--corenlp",
        type=Path,
        metavar="FOLDER",
        help="where the CoreNLP jars for SPICE are (default: work/corenlp)",
    )


def run(args: argparse.Namespace) -> int:
    # These are imported here so that the other commands and --help start without NumPy.
    from topicap.metrics.comparison import bootstrap_interval
    from topicap.metrics.settings import COCO_METRICS

    metrics = args.metrics or (COCO_METRICS if args.references else ["siglip_score"])
    (results,) = read_systems([args.results], metrics, args)
    empty = results.captions.count("")
    if empty:
        print(f"{empty:,} of the captions in {args.results} are empty, and are scored so.", file=sys.stderr)
    scores = score_system(results, metrics, args)

    low = high = None
    if scores.values["cider"] is not None:
        low, high = bootstrap_interval(scores.cider_per_image)
    figures = scores.values | {"cider_low": low, "cider_high": high}
    notes = "; ".join(scores.notes)
    if args.json:
        print(json.dumps(figures | {"notes": notes}))
        return 0
    if not any(results.references):
        figures = {column: value for column, value in figures.items() if value is not None}
    width = max(map(len, ["cider_high", *figures])) + 1
    print(f"{'images':<{width}}{len(results.captions):>7}")
    for column, value in figures.items():
        shown = "-" if value is None else f"{value:.2f}"
        print(f"{column:<{width}}{shown:>7}")
    if notes:
        print(f"{'notes':<{width}}{notes}")
    return 0


def read_systems(
    files: Sequence[Path], metrics: Collection[str], args: argparse.Namespace
) -> list["Results"]:
    """Return the captions in each results file, with their references if a metric needs those."""
    from topicap.metrics.pairing import read_results, with_references
    from topicap.metrics.scoring import metric_classes

    with_needs = [name for name, cls in metric_classes(metrics).items() if cls.needs_references]
    if with_needs and not args.references:
        raise InputError(
            f"Reference captions are needed for {', '.join(with_needs)}. Give REFERENCES after the results, "
            "or use --metrics siglip_score, which needs only the images."
        )
    encoding = flags_of(args).get("encoding")  # This checks the name.
    systems = [read_results(file, args.caption_column, encoding) for file in files]
    if not with_needs:
        return systems
    return with_references(systems, args.references, args.reference_column, encoding)


def score_system(results: "Results", metrics: Collection[str], args: argparse.Namespace) -> "Scores":
    """Return one system's scores. A metric whose tools are missing is left out, with a message."""
    from topicap.metrics.pairing import find_image_files
    from topicap.metrics.scoring import metric_classes, score_captions, unavailable
    from topicap.metrics.spice import CORENLP_JARS, has_corenlp

    if args.corenlp and not has_corenlp(args.corenlp):
        raise InputError(f"--corenlp: {args.corenlp} should hold {' and '.join(CORENLP_JARS)}")
    corenlp = args.corenlp or Path("work/corenlp")
    for name, reason in unavailable(metrics, corenlp).items():
        print(f"Leaving out {name}: {reason}", file=sys.stderr)

    images = []
    if any(cls.needs_images for cls in metric_classes(metrics).values()):
        place = args.references or results.path
        images = find_image_files(results, args.images or (place if place.is_dir() else place.parent))
    threads = os.cpu_count() or 1
    scores = score_captions(
        results.captions, results.references, metrics, corenlp, images=images, threads=threads
    )
    scores.notes += results.notes
    return scores
