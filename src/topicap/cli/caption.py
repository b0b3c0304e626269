"""`topicap caption`: captioning image files, and printing the captions or writing them to a sheet."""

import argparse
import atexit
import gc
import json
import os
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import topicap
from topicap.cli.caption_sheet import Sheet
from topicap.cli.dataset_options import flags_of
from topicap.cli.review import restored_message
from topicap.data.formats.own import is_table
from topicap.data.listing import read_listing
from topicap.data.names import coco_id, is_image
from topicap.data.source import Reading
from topicap.io.digests import digest
from topicap.io.errors import InputError
from topicap.io.folders import walk
from topicap.io.progress import progress_bar
from topicap.runtime.process import without_garbage_collection

if TYPE_CHECKING:
    from topicap.inference.photo_captioner import Captioned, PhotoCaptioner

HELP = "caption images with a model that you trained, or with a pretrained model if you name none"
BASE = "HuggingFaceTB/SmolVLM-256M-Instruct"
FLAWS = {"loop": "the model began to repeat itself", "cut": "the model did not finish its caption"}
SEARCH_FLAGS = {
    "length_penalty": (float, "rank beams by their log-probability divided by length ** X"),
    "no_repeat_ngram": (int, "never repeat a sequence of N words within a caption"),
    "groups": (int, "use diverse beam search, with the beams divided into N groups"),
    "diversity": (float, "with --groups, the penalty for a word that an earlier group chose at that step"),
    "top_k": (int, "sample each word from the N most probable"),
    "top_p": (float, "sample each word from the most probable ones whose probabilities add up to X"),
    "temperature": (float, "the sampling temperature"),
    "seed": (int, "the random seed for sampling"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [MODEL] IMAGE [IMAGE ...] [options]"
    parser.add_argument(
        "paths",
        metavar="[MODEL] IMAGE",
        type=Path,
        nargs="+",
        help="a model's folder from results/models/ (optional), then images, folders or sheets of images",
    )
    output = parser.add_mutually_exclusive_group()
    output.add_argument(
        "--json", action="store_true", help="print the captions as JSON, in COCO's results format"
    )
    output.add_argument(
        "--output",
        type=Path,
        metavar="FILE",
        help="write or add to a .csv, .json or .jsonl file, with a confidence for each caption",
    )
    parser.add_argument(
        "--check-match",
        action="store_true",
        help="with --output, lower the confidence of captions that SigLIP finds unlike their pictures",
    )
    parser.add_argument(
        "--count", type=int, metavar="N", help="generate N captions for each image, with their probabilities"
    )
    parser.add_argument(
        "--attention", type=Path, metavar="FOLDER", help="save a picture of each word's attention map here"
    )
    parser.add_argument(
        "--base", metavar="NAME", help=f"the pretrained model to use when no MODEL is given (default: {BASE})"
    )
    parser.add_argument(
        "--code",
        type=Path,
        metavar="FOLDER",
        help="the folder with the Python modules of your own classes, if the model uses any",
    )
    parser.add_argument(
        "--device",
        choices=("auto", "cpu", "cuda", "mps"),
        default="auto",
        help="where to run the model (default: auto)",
    )
    steering = parser.add_argument_group("what to write")
    steering.add_argument("--prompt", metavar="TEXT", help="the instruction for a pretrained model")
    steering.add_argument("--start-with", metavar="TEXT", help="the first words of every caption")
    steering.add_argument("--max-words", type=int, metavar="N", help="the maximum length of a caption")
    listing = parser.add_argument_group("reading a sheet that lists images")
    listing.add_argument(
        "--context-column",
        metavar="NAME",
        action="append",
        help="a column of known facts for a pretrained model's prompt (default: those it was tuned with)",
    )
    listing.add_argument(
        "--fill-column",
        metavar="NAME",
        help="make --output a copy of the sheet, with captions in the empty cells of this column",
    )
    listing.add_argument("--image-column", metavar="NAME", help="the column that names the images")
    listing.add_argument("--encoding", metavar="NAME", help="the sheet's encoding, such as cp1254")
    search = parser.add_argument_group("decoding (the defaults are those saved with the model)")
    search.add_argument("--beam", type=int, metavar="N", help="the beam size")
    for key, (kind, meaning) in SEARCH_FLAGS.items():
        search.add_argument(
            f"--{key.replace('_', '-')}", type=kind, metavar="N" if kind is int else "X", help=meaning
        )


def run(args: argparse.Namespace) -> int:
    """Caption the images. The exit status is 1 if any image could not be read or its attention not saved."""
    model_folder, given = _model_and_images(args)
    listings = [path for path in given if _is_listing(path)]
    paths = list(_image_files([path for path in given if path not in listings]))
    if args.context_column and not listings:
        raise InputError("--context-column names a column of a sheet. Give the sheet in place of the images.")
    if args.check_match and not args.output:
        raise InputError("--check-match changes the confidence, which only --output writes. Give it too.")
    sheet = _open_sheet(args, given)
    model = _load_model(model_folder, args)
    facts = _listed_images(listings, model, args)
    paths = [path for path in paths if path not in facts] + list(facts)
    _report_missing_facts(model, paths, facts)
    options = (*SEARCH_FLAGS, "prompt", "start_with", "max_words")
    search = {key: getattr(args, key) for key in options if getattr(args, key) is not None}
    count = 1 if args.count is None else args.count
    image_ids = _image_ids(paths)

    remaining = paths
    if sheet:
        paths = _needing_drafts(sheet, paths)
        settings = search | {"check_match": True} if args.check_match else search
        sheet.open_journal(digest([model.identity, args.beam, count, settings]), facts)
        remaining = [path for path in paths if not sheet.journal.get(path)]

    results = model.each(remaining, args.beam, count, [facts.get(path, "") for path in remaining], **search)
    if args.check_match:
        from topicap.inference.matching import weigh_by_match  # imported here because it needs torch

        results = weigh_by_match(remaining, results)
    coco_results = []
    failed = False
    already_done = len(paths) - len(remaining)
    try:
        with progress_bar("captions", len(paths), "image", already_done, quiet_for=0 if sheet else 5) as bar:
            for path, result in zip(remaining, results, strict=True):
                bar.update()
                if isinstance(result, InputError):
                    error = str(result)
                else:
                    if sheet:
                        sheet.journal.add(path, result.candidates)
                    elif args.json:
                        coco_results += _coco_results(image_ids[path], result, bool(args.count))
                    else:
                        bar.write(_tab_separated(path, result, bool(args.count)), sys.stdout)
                    flaw = result.candidates[0].flaw
                    if flaw and not sheet:
                        bar.write(f"topicap caption: {_on_one_line(str(path))}: {FLAWS[flaw]}.", sys.stderr)
                    error = _draw_attention(args.attention, model, path, image_ids[path], result)
                if error:
                    bar.write(f"topicap caption: {_on_one_line(error)}", sys.stderr)
                    failed = True
    finally:  # an interrupted command still writes the captions that it has
        if sheet:
            _write_sheet(sheet, paths, bool(args.count))
    if args.json:
        print(json.dumps(coco_results, indent=1))
    return 1 if failed else 0


def _open_sheet(args: argparse.Namespace, given: Sequence[Path]) -> Sheet | None:
    """Return the sheet that `--output` names, if any. This fails early, before a model is loaded."""
    has_one_sheet = len(given) == 1 and _is_listing(given[0])
    if args.fill_column is not None and not (args.fill_column.strip() and args.output and has_one_sheet):
        raise InputError("--fill-column needs a name, one sheet in place of the images, and --output.")
    if not args.output:
        return None
    flags_of(args)  # this checks --encoding
    reading = Reading(args.image_column, encoding=args.encoding)
    sheet = Sheet(args.output, given[0] if args.fill_column else None, args.fill_column, reading)
    if sheet.restored:
        print(restored_message(sheet.path, sheet.restored), file=sys.stderr)
    return sheet


def _needing_drafts(sheet: Sheet, paths: Sequence[Path]) -> list[Path]:
    """Return the images that the model may caption, and print how many others there are."""
    needing = sheet.needing_drafts(paths)
    if len(needing) < len(paths):
        skipped = len(paths) - len(needing)
        print(
            f"Images skipped, as their captions were written or reviewed by a person: {skipped:,}.",
            file=sys.stderr,
        )
    return needing


def _is_listing(path: Path) -> bool:
    """Return whether an argument is a sheet that lists images, and not an image or a folder."""
    return is_table(path.name) and not path.is_dir()


def _listed_images(
    listings: Sequence[Path], model: "PhotoCaptioner", args: argparse.Namespace
) -> dict[Path, str]:
    """Return the images that the sheets list, each with its known facts."""
    flags_of(args)  # this checks --encoding
    columns = args.context_column or model.captioner.context_columns
    facts: dict[Path, str] = {}
    for listing in listings:
        facts |= read_listing(listing, columns, args.image_column, args.encoding)
    return facts


def _report_missing_facts(model: "PhotoCaptioner", paths: Sequence[Path], facts: dict[Path, str]) -> None:
    """Print a warning if the model was tuned with known facts, and some images come without any."""
    columns, without = model.captioner.context_columns, sum(not facts.get(path) for path in paths)
    if columns and without:
        print(
            f"This model was tuned with the facts in {', '.join(columns)}, and may invent them for the "
            f"{without:,} images that have none. Give a sheet with these columns in place of the images.",
            file=sys.stderr,
        )


def _coco_results(image_id: int | str, result: "Captioned", with_probability: bool) -> list[dict[str, Any]]:
    """Return an entry in COCO's results format for each of an image's captions."""
    entries = []
    for candidate in result.candidates:
        entry: dict[str, Any] = {"image_id": image_id, "caption": candidate.caption}
        if with_probability:
            entry["probability"] = candidate.probability
        entries.append(entry)
    return entries


def _tab_separated(path: Path, result: "Captioned", with_probability: bool) -> str:
    """Return a line for each of an image's captions, with the image's path first."""
    lines = []
    for candidate in result.candidates:
        cells = [_on_one_line(str(path)), _on_one_line(candidate.caption)]
        if with_probability:
            cells.append(f"{candidate.probability:.4g}")
        lines.append("\t".join(cells))
    return "\n".join(lines)


def _write_sheet(sheet: Sheet, paths: Sequence[Path], with_probability: bool) -> None:
    """Write the sheet, and print how many images it has captions for."""
    written = sheet.write(paths, with_probability)
    if not written.captioned:
        return
    given = len({path.parent.resolve() / path.name for path in paths})
    message = f"{sheet.path} has the captions of {written.captioned:,} of the {given:,} images."
    if written.kept:
        message += f" It keeps the earlier captions of {written.kept:,} more."
    flawed = sum(any(candidate.flaw for candidate in sheet.journal.get(path)) for path in set(paths))
    if flawed:
        message += f" For {flawed:,} the model looped or did not finish; see the column `flaw`."
    print(message, file=sys.stderr)


def _model_and_images(args: argparse.Namespace) -> tuple[Path | None, list[Path]]:
    """Split the positional arguments into the model's folder, or None, and the images.

    The first of several paths is the model unless it is an image or a folder of images. A mistyped model is
    therefore reported as an error, and is not silently replaced by the pretrained model.
    """
    first, *others = args.paths
    is_model = (first / "row.json").exists() or (first / "model.json").exists()
    has_images = first.is_dir() and any(any(map(is_image, names)) for _, names in walk(first))
    if not is_model and (has_images or is_image(first.name) or _is_listing(first) or not others):
        return None, args.paths
    if not others:
        raise InputError(f"{first} is a model. Name the images, or their folder, after it.")
    if args.base:
        raise InputError(f"--base is for captioning with no trained model, and {first} is one.")
    return first, others


def _load_model(folder: Path | None, args: argparse.Namespace) -> "PhotoCaptioner":
    """Load the model in `folder`, or else the pretrained model that `--base` names, or the default one."""
    # Importing torch makes a great many objects that are never freed. Each pass of the garbage collector
    # would visit them all again, including the passes at exit.
    with without_garbage_collection():
        from topicap.inference.photo_captioner import PhotoCaptioner
        from topicap.runtime.devices import choose_device, tune_for_steps
    atexit.register(gc.freeze)
    tune_for_steps()

    if folder:
        return topicap.load(folder, args.device, args.code)
    if not any(path.exists() for path in args.paths):
        raise InputError(f"There is no file or folder {args.paths[0]}.")
    print(f"No model folder was named, so {args.base or BASE} writes the captions.", file=sys.stderr)
    return PhotoCaptioner.pretrained(args.base or BASE, choose_device(args.device))


def _image_files(given: Sequence[Path]) -> Iterator[Path]:
    """Yield each given file, and the images below each given folder, except those from `--attention`."""
    for path in given:
        if not path.is_dir():
            yield path
            continue
        images = [
            folder / name
            for folder, names in walk(path)
            for name in names
            if is_image(name) and not name.endswith(".attention.png")
        ]
        if not images:
            raise InputError(f"{path} holds no images.")
        yield from sorted(images)


def _image_ids(paths: Sequence[Path]) -> dict[Path, int | str]:
    """Return each image's `image_id`: its COCO id or else its file name, or its path if names repeat."""
    names = Counter(path.name for path in set(paths))
    return {path: str(path) if names[path.name] > 1 else coco_id(path.name) or path.name for path in paths}


def _on_one_line(text: str) -> str:
    """Escape tabs, line breaks and other control characters, which even a file name can contain."""
    return re.sub(r"[\x00-\x1f\x85\u2028\u2029]", lambda match: ascii(match[0])[1:-1], text)


def _attention_file_name(path: Path, image_id: int | str) -> str:
    """Return the file name for an image's attention picture. It includes the folders if names repeat."""
    name = "_".join(path.parts).lstrip("./_") if image_id == str(path) else path.name
    encoded = os.fsencode(name)
    if len(encoded) > 200:  # file systems allow 255 bytes; the hash keeps shortened names distinct
        name = f"{encoded[:180].decode(errors='ignore')}-{digest(name)[:8]}"
    return f"{name}.attention.png"


def _draw_attention(
    folder: Path | None, model: "PhotoCaptioner", path: Path, image_id: int | str, result: "Captioned"
) -> str:
    """Save an image's attention maps in `folder`, if one is given. Return an error message, or ""."""
    if folder is None:
        return ""
    from topicap.data.images import open_image
    from topicap.features.boxes import region_boxes
    from topicap.report.attention import WordAttention, draw_attention

    photo = open_image(path)
    weights = model.captioner.attention([result.features], [result.caption])
    boxes = region_boxes(model.captioner.origin, result.features.boxes, photo.size)
    if weights is None or boxes is None:
        raise InputError("--attention: this model has no attention to draw.")
    maps = WordAttention(boxes, weights[0].cpu().numpy())
    file = folder / _attention_file_name(path, image_id)
    try:
        draw_attention(file, photo, model.captioner.tokenizer.words_of(result.caption), maps)
    except OSError as error:
        return f"--attention: {file} cannot be written: {error.strerror}"
    return ""
