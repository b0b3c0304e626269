"""Reading a dataset in any format: its captions, its split and the paths of its images."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from topicap.data.captions import add_tokens, adopt_tokens, clean_captions, limit_captions
from topicap.data.dataset import SPLITS, Chosen, Dataset, Image, problem
from topicap.data.discovery.image_files import ImageFiles, expected_file, usual_folder
from topicap.data.discovery.layout import Layout, existing, find_layout
from topicap.data.discovery.sources import read_sources
from topicap.data.formats import karpathy
from topicap.data.holdout import Draw, split_by_picture
from topicap.data.names import is_image
from topicap.data.pictures import with_signatures
from topicap.data.source import OWN, Reading, Source
from topicap.data.splits import Assignment, given, read_split_lists
from topicap.data.trained_on import images_seen_by
from topicap.io.errors import InputError
from topicap.runtime.process import without_garbage_collection

MAX_DEPTH_OUTSIDE = 3  # how deep images are looked for, if the root lies above the folder that the user named


def locate(path: Path, splits: Path | None = None) -> Path:
    """Return the root folder of the dataset at `path`, without parsing any caption file.

    A folder of images alone is a dataset if `splits` is Karpathy's JSON, which holds their captions.
    """
    return _layout(path, splits).root


def read_dataset(
    path: Path,
    splits: Path | None = None,
    *,
    seed: int = 0,
    val_share: float = 0.05,
    test_share: float = 0.05,
    image_column: str | None = None,
    caption_column: Sequence[str] | None = None,
    encoding: str | None = None,
    group_column: str | None = None,
    context_columns: Sequence[str] | None = None,
    near_copies: bool = True,
    keep_in_training: Sequence[Path] | None = None,
    open_images: bool = True,
    memory: Path | None = None,
) -> Dataset:
    """Read and return the dataset at `path`, which is a folder or a caption file.

    `splits` is Karpathy's JSON or a folder of split lists. Without it the dataset's own split is used, and a
    dataset that has none is split by `seed` and the two shares. The columns and the encoding are found
    from the files unless they are given. The pictures that the models in `keep_in_training` were trained on
    are put in the training split.

    Unless the split is a published one, every image is opened to find its copies, and the results are cached
    in the folder `memory`. Without `open_images` none is opened or dropped, so the split is only approximate.
    """
    draw = Draw(seed, val_share, test_share)
    path, splits = existing(path), splits and existing(splits)
    layout = _layout(path, splits)
    with without_garbage_collection():
        named_folder = path.parent if path.is_file() else path
        depth = sys.maxsize if layout.root.is_relative_to(named_folder) else MAX_DEPTH_OUTSIDE
        files = ImageFiles(layout.root, depth)
        reading = Reading(
            image_column,
            caption_column or (),
            encoding,
            files.has_image,
            group_column=group_column,
            find_files=files.matches_name,
            context_columns=context_columns or (),
        )
        outside = [karpathy.read(splits, Reading())] if splits and _is_json(splits) else []
        source, *others = read_sources(layout, path, files, outside, reading)
        if (image_column or caption_column) and not source.caption_columns:
            raise InputError(
                f"{source.origin} is in a published format, which has no columns to choose from."
            )
        if group_column and not any(entry.groups for entry in source.entries):
            raise InputError(
                f"{source.origin} gives no image a value under {group_column!r}. Correct or remove "
                "dataset.group_column (--group-column)."
            )
        if context_columns and not any(entry.facts for entry in source.entries):
            raise InputError(
                f"{source.origin} gives no image a value under {' or '.join(map(repr, context_columns))}. "
                "Correct or remove dataset.context_columns (--context-column)."
            )
        for other in others:
            adopt_tokens(source, other)

        if splits and not outside:
            partitions = read_split_lists(splits)
            if not partitions:
                raise InputError(f"{splits} holds no split lists, such as train.txt, val.txt and test.txt")
        else:
            partitions = [each.partition for each in outside or [source, *others] if each.partition]
            if not outside:
                partitions += read_split_lists(
                    layout.root, skip={*layout.foreign, *layout.tables, *source.files}
                )
        text_problems = [*clean_captions(source), *limit_captions(source)]
        language = add_tokens(source)
        if partitions:
            assignment = given(source, partitions)
        else:
            assignment = Assignment("seeded", {entry.id: "train" for entry in source.entries}, [])
        dataset = _assemble(source, assignment, files, reading, memory)

    if keep_in_training or not assignment.is_published:
        if open_images:
            dataset = with_signatures(dataset, memory, near_copies)
        can_be_completed = not partitions or source.name == OWN or layout.tables
        dataset = split_by_picture(
            dataset,
            labels={entry.id: entry.groups for entry in source.entries if entry.groups},
            draw=draw if can_be_completed else None,
            seen=images_seen_by(keep_in_training, dataset, memory) if keep_in_training else set(),
            drop=open_images,
        )
    # Images that await review were split too, so that reviewing more of them changes no group and no split.
    waiting = {entry.id for entry in source.entries if entry.awaits_review}
    if waiting:
        dataset = replace(
            dataset,
            images=tuple(image for image in dataset.images if image.id not in waiting),
            missing=tuple(image for image in dataset.missing if image.id not in waiting),
        )
    filled = {image.split for image in dataset.images or dataset.missing}
    empty = [split for split in SPLITS if split not in filled]
    problems = [*dataset.problems, *problem("splits with no images", empty), *source.problems, *text_problems]
    return replace(dataset, problems=(*problems, *_guessed_encodings(reading)), language=language)


def _layout(path: Path, splits: Path | None) -> Layout:
    return find_layout(path, needs_captions=not (splits and _is_json(existing(splits))))


def _is_json(splits: Path) -> bool:
    """Return True for a JSON file and False for a folder of split lists. Any other path is an error."""
    if not splits.is_dir() and splits.suffix.lower() != ".json":
        raise InputError(f"{splits} is one file. Give the folder of split lists, or Karpathy's JSON.")
    return not splits.is_dir()


def _assemble(
    source: Source, assignment: Assignment, files: ImageFiles, reading: Reading, memory: Path | None
) -> Dataset:
    """Return the dataset that results from giving each of the source's entries its split and its file."""
    entries = sorted(source.entries, key=lambda entry: (isinstance(entry.id, str), entry.id))
    unsplit = [e.name for e in entries if e.id not in assignment.splits and not e.awaits_review]
    fitting, likely = files.find(entries)
    found = [pair for pair in zip(entries, fitting, strict=True) if pair[0].id in assignment.splits]
    files.check_unambiguous(source.origin, found, memory)
    folder = usual_folder(paths[0] for _, paths in found if paths)

    images: dict[str, Image] = {}
    missing, misnamed, uncaptioned = [], [], []
    for entry, paths in found:
        file = paths[0] if paths else expected_file(entry, folder)
        captions = tuple(caption for caption in entry.captions if caption.tokens)
        image = Image(entry.id, file, assignment.splits[entry.id], captions, entry.imgid, facts=entry.facts)
        if paths:
            twin = images.setdefault(file, image)
            if twin is not image:
                raise InputError(
                    f"{source.origin}: the images {twin.id} and {image.id} have one file, {file}"
                )
            if not captions and not entry.awaits_review:
                uncaptioned.append(file)
        elif is_image(entry.name.rpartition(".")[0]) and not is_image(entry.name):  # Flickr8k's ….jpg.1
            misnamed.append(entry.name)
        else:
            missing.append(image)

    problems = (
        *problem("captioned names left out, as they are in no split", unsplit),
        *problem("captioned names left out, as they are not names of images", misnamed),
        *problem("names in a split left out, as the annotations lack them", assignment.unknown),
        *problem("images in several folders, read from the first", [p[0] for _, p in found if len(p) > 1]),
        *problem("empty captions left out", [e.name for e, _ in found for c in e.captions if not c.tokens]),
        *problem("images with no caption", uncaptioned),
        *problem("photographs left out, as no caption names them", files.unused(fitting)),
        *problem("images found under another folder or with leading zeros", likely),
    )
    partial = assignment.name == "karpathy" and assignment.unknown
    split_name = "karpathy-subset" if partial else assignment.name
    encodings = tuple(sorted({name.lower() for name in reading.encodings.values()}))
    columns = source.image_column, source.caption_columns
    chosen = Chosen(source.origin, *columns, encodings, source.title, source.context_hints)
    return Dataset(
        files.root, source.name, split_name, tuple(images.values()), tuple(missing), problems, chosen
    )


def _guessed_encodings(reading: Reading) -> list[str]:
    """Return the problem line for detected encodings. Only ASCII and Unicode can be detected for certain."""
    legacy = {
        file: name
        for file, name in reading.encodings.items()
        if not name.lower().startswith(("ascii", "utf"))
    }
    what = (
        "files whose encoding is a guess (if their letters look wrong, give --encoding or dataset.encoding)"
    )
    return (
        [] if reading.encoding else problem(what, [f"{file.name} as {name}" for file, name in legacy.items()])
    )
