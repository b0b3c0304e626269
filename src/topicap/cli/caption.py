"""`topicap caption`: a line for each image, with its path, a tab and its caption."""

import argparse
import json
import os
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import topicap
from topicap.data.folders import walk
from topicap.data.names import coco_id, is_image
from topicap.io.digests import digest
from topicap.io.errors import InputError
from topicap.io.progress import progress_bar

if TYPE_CHECKING:
    from topicap.inference.photo_captioner import Captioned, PhotoCaptioner

HELP = "caption image files with a trained model"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", type=Path, help="a folder from results/models/")
    parser.add_argument("images", metavar="IMAGE", type=Path, nargs="+", help="a file, or a folder of them")
    parser.add_argument("--beam", type=int, help="the beam size; by default, the row's own")
    parser.add_argument("--json", action="store_true", help="print COCO's results format")
    parser.add_argument("--attention", type=Path, metavar="FOLDER", help="draw where each word looked")
    parser.add_argument(
        "--code", type=Path, metavar="FOLDER", help="where the modules of your own classes are"
    )
    parser.add_argument("--device", choices=("auto", "cpu", "cuda", "mps"), default="auto")


def run(args: argparse.Namespace) -> int:
    paths = list(_files(args.images))
    model, results, faults = topicap.load(args.model, args.device, args.code), [], 0
    ids = _ids(paths)
    with progress_bar("captions", len(paths), "image", quiet_for=5) as bar:
        for path, found in zip(paths, model.each(paths, args.beam), strict=True):
            bar.update()
            if isinstance(found, InputError):
                bar.write(f"topicap caption: {_on_one_line(str(found))}", sys.stderr)
                faults += 1
                continue
            results.append({"image_id": ids[path], "caption": found.caption})
            if not args.json:
                bar.write(f"{_on_one_line(str(path))}\t{found.caption}", sys.stdout)
            if args.attention:
                name = path.name if ids[path] != str(path) else "_".join(path.parts).lstrip("./_")
                try:
                    _draw(picture := args.attention / _picture_name(name), model, path, found)
                except OSError as error:
                    cause = f"--attention: {picture} cannot be written: {error.strerror}"
                    bar.write(f"topicap caption: {_on_one_line(cause)}", sys.stderr)
                    faults += 1
    if args.json:
        print(json.dumps(results, indent=1))
    return 1 if faults else 0


def _files(given: Sequence[Path]) -> Iterator[Path]:
    for path in given:
        if not path.is_dir():
            yield path
        elif found := [
            folder / name
            for folder, names in walk(path)
            for name in names
            if is_image(name) and not name.endswith(".attention.png")
        ]:
            yield from sorted(found)
        else:
            raise InputError(f"{path} holds no images.")


def _ids(paths: Sequence[Path]) -> dict[Path, int | str]:
    """COCO's id or the file's name, as references have them; the whole path where names repeat."""
    names = Counter(path.name for path in set(paths))
    return {path: str(path) if names[path.name] > 1 else coco_id(path.name) or path.name for path in paths}


def _on_one_line(text: str) -> str:
    """A file's name may hold tabs and line breaks."""
    return re.sub(r"[\x00-\x1f\x85\u2028\u2029]", lambda sign: ascii(sign[0])[1:-1], text)


def _picture_name(name: str) -> str:
    """A file system takes 255 bytes, so a long name is cut and told apart by its digest."""
    if len(encoded := os.fsencode(name)) > 200:
        name = f"{encoded[:180].decode(errors='ignore')}-{digest(name)[:8]}"
    return f"{name}.attention.png"


def _draw(picture: Path, model: "PhotoCaptioner", path: Path, found: "Captioned") -> None:
    from topicap.data.images import open_image
    from topicap.report.attention import draw_attention, word_attention

    photo = open_image(path)
    if not (seen := word_attention(model.captioner, found.features, found.caption, photo.size)):
        raise InputError("--attention: this model has no attention to draw.")
    draw_attention(picture, photo, model.captioner.tokenizer.words_of(found.caption), seen)
