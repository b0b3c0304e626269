"""`topicap caption`: a line for each image, with its path, a tab and its caption."""

import argparse
import sys
from pathlib import Path

from topicap.errors import InputError

HELP = "caption image files with a trained model"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", type=Path, help="a folder from results/models/")
    parser.add_argument("images", metavar="IMAGE", type=Path, nargs="+")
    parser.add_argument("--beam", type=int, help="the beam size; by default, the row's own")


def run(args: argparse.Namespace) -> int:
    if args.beam is not None and args.beam < 1:
        raise InputError(f"--beam is {args.beam}, and should be at least 1.")
    from topicap.devices import choose_device  # here, so that the other commands start without torch
    from topicap.photo_captioner import PhotoCaptioner

    model, status = PhotoCaptioner(args.model, choose_device("auto")), 0
    for path, caption in zip(args.images, model.caption(args.images, args.beam), strict=True):
        if isinstance(caption, InputError):
            print(f"topicap caption: {caption}", file=sys.stderr)
            status = 1
        else:
            print(f"{path}\t{caption}")
    return status
