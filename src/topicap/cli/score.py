"""`topicap score`: the table's metrics for any COCO results file."""

import argparse
import json
import sys
from pathlib import Path

from topicap.io.errors import InputError
from topicap.metrics.tools import CORENLP_JARS, METRICS, find_corenlp, unavailable

HELP = "score a COCO results file against reference captions"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "results",
        type=Path,
        metavar="RESULTS",
        help='[{"image_id": id or file name, "caption": text}], {id: caption}, or a sheet',
    )
    parser.add_argument(
        "references",
        type=Path,
        metavar="REFERENCES",
        help="a dataset's folder, or any file of captions that a dataset may have",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object, keyed as the table is")
    parser.add_argument(
        "--metrics",
        nargs="+",
        choices=METRICS,
        default=METRICS,
        metavar="METRIC",
        help=f"any of {', '.join(METRICS)} (default: all)",
    )
    parser.add_argument(
        "--corenlp",
        type=Path,
        metavar="FOLDER",
        help="where the CoreNLP jars for SPICE are (default: work/corenlp)",
    )


def run(args: argparse.Namespace) -> int:
    # Imported here, so that the other commands and --help start without numpy.
    from topicap.data.pairs import read_pairs
    from topicap.metrics.intervals import bootstrap_interval
    from topicap.metrics.scoring import score_captions

    if args.corenlp and find_corenlp(args.corenlp) != args.corenlp:
        raise InputError(f"--corenlp: {args.corenlp} should hold {' and '.join(CORENLP_JARS)}")
    corenlp = args.corenlp or Path("work/corenlp")
    candidates, references = read_pairs(args.results, args.references)
    if empty := candidates.count(""):
        print(f"{empty:,} of the captions in {args.results} are empty, and are scored so.", file=sys.stderr)
    for name, reason in unavailable(args.metrics, corenlp).items():
        print(f"Leaving out {name}: {reason}", file=sys.stderr)

    scores = score_captions(candidates, references, args.metrics, corenlp)
    interval = (None, None) if scores.values["cider"] is None else bootstrap_interval(scores.cider_per_image)
    row = scores.values | {"cider_low": interval[0], "cider_high": interval[1]}
    notes = "; ".join(scores.notes)
    if args.json:
        print(json.dumps(row | {"notes": notes}))
        return 0
    print(f"{'images':<11}{len(candidates):>7}")
    for column, value in row.items():
        print(f"{column:<11}{'-' if value is None else f'{value:.2f}':>7}")
    if notes:
        print(f"{'notes':<11}{notes}")
    return 0
