"""`topicap inspect`: show what a run would read from a dataset."""

import argparse
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from topicap import bundle
from topicap.cli.dataset_options import (
    add_reading_arguments,
    context_advice,
    flags_of,
    reading_settings,
)
from topicap.data.dataset import SPLITS, Caption, Dataset, Split
from topicap.data.read import read_dataset

HELP = "show the images, captions and problems that would be read from a dataset"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "dataset", type=Path, metavar="DATASET", help="the dataset's folder, or a caption file"
    )
    parser.add_argument(
        "--splits",
        type=Path,
        metavar="PATH",
        help="Karpathy's JSON or a folder of split lists, if they are not in the dataset's folder",
    )
    add_reading_arguments(parser)
    parser.add_argument(
        "--configfile",
        type=Path,
        metavar="FILE",
        help="use the dataset settings of this config (default: the one in config/ that names the dataset)",
    )
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument(
        "--quick", action="store_true", help="do not open the images; the split is then approximate"
    )


def run(args: argparse.Namespace) -> int:
    from topicap.settings.project import config_for_dataset, project_config  # These import pydantic.

    if args.configfile:
        config, config_file = project_config(args.configfile), args.configfile
    else:
        config, config_file = config_for_dataset(args.dataset)
    settings = reading_settings(config, flags_of(args))
    dataset = read_dataset(args.dataset, **settings, open_images=not args.quick)
    if not args.quick:
        from topicap.data.image_check import image_problems  # imported here to keep start-up fast

        dataset = replace(dataset, problems=(*dataset.problems, *image_problems(dataset)))
    if _imports_features(config):
        dataset = _with_missing_counted(dataset)
    how_drawn = _how_drawn(settings, config_file) + ("; approximate with --quick" if args.quick else "")
    print(_as_json(dataset) if args.json else _as_text(dataset, how_drawn))
    return 0


def _imports_features(config: dict[str, Any]) -> bool:
    from topicap.features.settings import IMPORTED  # This imports pydantic.

    features = config["features"].values() if isinstance(config["features"], dict) else ()
    return any(isinstance(entry, dict) and entry.get("backbone") == IMPORTED for entry in features)


def _with_missing_counted(dataset: Dataset) -> Dataset:
    """Return the dataset as a run on imported features sees it. Such a run needs no image files."""
    return replace(dataset, images=(*dataset.images, *dataset.missing), missing=())


def _counts(dataset: Dataset, split: Split) -> dict[str, int]:
    images = [image for image in dataset.images if image.split == split]
    return {"images": len(images), "captions": sum(len(image.captions) for image in images)}


def _samples(dataset: Dataset) -> list[tuple[str, Caption]]:
    """Return up to three captions. One has non-ASCII letters if possible, to reveal a wrong encoding."""
    captions = [(i.file, caption) for i in (*dataset.images, *dataset.missing) for caption in i.captions]
    non_ascii = next((at for at, (_, caption) in enumerate(captions) if not caption.text.isascii()), 0)
    places = dict.fromkeys([non_ascii, len(captions) // 2, len(captions) - 1, 0] if captions else [])
    return [captions[at] for at in sorted(list(places)[:3])]


def _how_drawn(settings: dict[str, Any], config: Path) -> str:
    """Return a phrase that gives a seeded split's shares, and the config that they come from."""
    whose = "as after `topicap init --dataset`" if config == bundle.PHOTOS_CONFIG else f"from {config}"
    return (
        f"shares of {settings['val_share']:g} for validation and {settings['test_share']:g} for test, {whose}"
    )


def _as_json(dataset: Dataset) -> str:
    splits = {split: _counts(dataset, split) for split in SPLITS}
    summary = {
        "name": dataset.name,
        "split": dataset.split_name,
        "splits": splits,
        "problems": dataset.all_problems,
        "captions_from": str(dataset.chosen.origin),
        "image_column": dataset.chosen.image_column,
        "caption_columns": dataset.chosen.caption_columns,
        "suggested_context_columns": dataset.chosen.context_hints,
        "encodings": dataset.chosen.encodings,
        "samples": [{"image": file, "caption": c.text, "tokens": c.tokens} for file, c in _samples(dataset)],
    }
    return json.dumps(summary, indent=2)


def _as_text(dataset: Dataset, how_drawn: str) -> str:
    chosen = dataset.chosen
    columns = [f"images in {chosen.image_column!r}"] if chosen.image_column else []
    if chosen.caption_columns:
        columns.append(f"captions in {', '.join(map(repr, chosen.caption_columns))}")
    facts = {
        "dataset": dataset.name,
        "folder": dataset.root,
        "captions": chosen.description,
        "columns": "; ".join(columns),
        "context": next((image.facts.replace("\n", "; ") for image in dataset.images if image.facts), ""),
        "encoding": ", ".join(chosen.encodings),
        "split": f"{dataset.split_name} ({how_drawn})"
        if "seeded" in dataset.split_name
        else dataset.split_name,
    }
    samples = (
        f"  {file}\n    {' '.join(caption.text.split())}\n    {' | '.join(caption.tokens)}"
        for file, caption in _samples(dataset)
    )
    lines = [
        *(f"{name:9}{fact}" for name, fact in facts.items() if fact),
        "",
        f"{'':5}{'images':>10}{'captions':>10}",
        *("{:5}{images:>10,}{captions:>10,}".format(split, **_counts(dataset, split)) for split in SPLITS),
        "",
        "Sample captions, and their tokens:",
        *samples,
        "",
        "Problems:" if dataset.all_problems else "No problems.",
        *(f"  {problem}" for problem in dataset.all_problems),
        *context_advice(chosen.context_hints),
    ]
    return "\n".join(lines)
