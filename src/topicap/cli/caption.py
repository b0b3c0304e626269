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
from topicap.cli.caption_sheet import Sheet
from topicap.data.names import coco_id, is_image
from topicap.io.digests import digest
from topicap.io.errors import InputError
from topicap.io.folders import walk
from topicap.io.progress import progress_bar

if TYPE_CHECKING:
    from topicap.inference.photo_captioner import Captioned, PhotoCaptioner

HELP = "caption image files with a trained model or, if none is named, with a pretrained one"
BASE = "HuggingFaceTB/SmolVLM-256M-Instruct"
SEARCH_FLAGS = {
    "length_penalty": (float, "rank beams by log-probability over length to this power"),
    "no_repeat_ngram": (int, "let no run of this many words come twice in a caption"),
    "groups": (int, "divide the beam into this many groups, which avoid each other's words"),
    "diversity": (float, "what a word costs that an earlier group has just taken"),
    "top_k": (int, "sample among this many likeliest words"),
    "top_p": (float, "sample among the fewest words that hold this share of the probability"),
    "temperature": (float, "of sampling"),
    "seed": (int, "of sampling"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [MODEL] IMAGE [IMAGE ...] [options]"
    parser.add_argument(
        "paths",
        metavar="[MODEL] IMAGE",
        type=Path,
        nargs="+",
        help="a folder from results/models/, then files or folders of images",
    )
    forms = parser.add_mutually_exclusive_group()
    forms.add_argument("--json", action="store_true", help="print COCO's results format")
    forms.add_argument(
        "--output",
        type=Path,
        metavar="FILE",
        help="write or add to a .csv, .json or .jsonl file, with a confidence for each caption",
    )
    parser.add_argument(
        "--count", type=int, metavar="N", help="give N captions an image, with their probabilities"
    )
    parser.add_argument("--attention", type=Path, metavar="FOLDER", help="draw where each word looked")
    parser.add_argument(
        "--base", metavar="NAME", help=f"with no MODEL, the pretrained one; by default, {BASE}"
    )
    parser.add_argument(
        "--code", type=Path, metavar="FOLDER", help="where the modules of your own classes are"
    )
    parser.add_argument("--device", choices=("auto", "cpu", "cuda", "mps"), default="auto")
    search = parser.add_argument_group("the search, by default the row's own")
    search.add_argument("--beam", type=int, metavar="N", help="the beam size")
    for key, (kind, meaning) in SEARCH_FLAGS.items():
        search.add_argument(
            f"--{key.replace('_', '-')}", type=kind, metavar="N" if kind is int else "X", help=meaning
        )


def run(args: argparse.Namespace) -> int:
    folder, given = _model_and_images(args)
    paths, sheet = list(_files(given)), Sheet(args.output) if args.output else None
    model = topicap.load(folder, args.device, args.code) if folder else _pretrained(args)
    search = {key: getattr(args, key) for key in SEARCH_FLAGS if getattr(args, key) is not None}
    count, todo, ids, results, faults = 1 if args.count is None else args.count, paths, _ids(paths), [], 0
    if sheet:
        sheet.open_journal(digest([model.identity, args.beam, count, search]))
        todo = [path for path in paths if not sheet.journal.get(path)]
    try:
        with progress_bar("captions", len(paths), "image", len(paths) - len(todo), 0 if sheet else 5) as bar:
            for path, found in zip(todo, model.each(todo, args.beam, count, **search), strict=True):
                bar.update()
                if not isinstance(found, InputError):
                    if sheet:
                        sheet.journal.add(path, found.candidates)
                    for one in found.candidates:
                        more = {"probability": one.probability} if args.count else {}
                        results.append({"image_id": ids[path], "caption": one.caption, **more})
                        if not (args.json or sheet):
                            cells = [
                                _on_one_line(str(path)),
                                _on_one_line(one.caption),
                                *(f"{p:.4g}" for p in more.values()),
                            ]
                            bar.write("\t".join(cells), sys.stdout)
                fault = (
                    str(found)
                    if isinstance(found, InputError)
                    else _draw(args.attention, model, path, ids[path], found)
                )
                if fault:
                    bar.write(f"topicap caption: {_on_one_line(fault)}", sys.stderr)
                    faults += 1
    finally:
        if sheet:
            _write_sheet(sheet, paths, bool(args.count))
    if args.json:
        print(json.dumps(results, indent=1))
    return 1 if faults else 0


def _write_sheet(sheet: Sheet, paths: Sequence[Path], with_probability: bool) -> None:
    """Write the sheet, and say what it now holds."""
    written = sheet.write(paths, with_probability)
    if not written.captioned:
        return
    given = len({path.parent.resolve() / path.name for path in paths})
    message = f"{sheet.path} has the captions of {written.captioned:,} of the {given:,} images."
    if written.kept:
        message += f" It keeps the earlier captions of {written.kept:,} more."
    print(message, file=sys.stderr)


def _model_and_images(args: argparse.Namespace) -> tuple[Path | None, list[Path]]:
    """The first path is the model, unless it is an image or a folder of them.

    So a mistyped model is an error.
    """
    first, *others = args.paths
    is_model = (first / "row.json").exists() or (first / "model.json").exists()
    has_images = first.is_dir() and any(any(map(is_image, names)) for _, names in walk(first))
    if not is_model and (has_images or is_image(first.name) or not others):
        return None, args.paths
    if not others:
        raise InputError(f"{first} is a model. Name the images, or their folder, after it.")
    if args.base:
        raise InputError(f"--base is for captioning with no trained model, and {first} is one.")
    return first, others


def _pretrained(args: argparse.Namespace) -> "PhotoCaptioner":
    from topicap.inference.photo_captioner import PhotoCaptioner
    from topicap.runtime.devices import choose_device

    if not any(path.exists() for path in args.paths):
        raise InputError(f"There is no file or folder {args.paths[0]}.")
    print(f"No model folder was named, so {args.base or BASE} writes the captions.", file=sys.stderr)
    return PhotoCaptioner.pretrained(args.base or BASE, choose_device(args.device))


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


def _draw(
    folder: Path | None, model: "PhotoCaptioner", path: Path, image_id: int | str, found: "Captioned"
) -> str:
    """If a folder is given, draw the attention there. Returns why the picture could not be written, if so."""
    if folder is None:
        return ""
    from topicap.data.images import open_image
    from topicap.report.attention import WordAttention, draw_attention, region_boxes

    photo, name = open_image(path), path.name if image_id != str(path) else "_".join(path.parts).lstrip("./_")
    weights = model.captioner.attention([found.features], [found.caption])
    boxes = region_boxes(model.captioner.origin, found.features.boxes, photo.size)
    if weights is None or boxes is None:
        raise InputError("--attention: this model has no attention to draw.")
    try:
        draw_attention(
            picture := folder / _picture_name(name),
            photo,
            model.captioner.tokenizer.words_of(found.caption),
            WordAttention(boxes, weights[0].cpu().numpy()),
        )
    except OSError as error:
        return f"--attention: {picture} cannot be written: {error.strerror}"
    return ""
