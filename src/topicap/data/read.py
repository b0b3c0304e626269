"""Reading a dataset of any form: its captions, its split and its images' files."""

import gc
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from topicap.data.captions import add_tokens, adopt_tokens, limit_captions
from topicap.data.dataset import SPLITS, Chosen, Dataset, Image
from topicap.data.formats import FALLBACK, FORMS, karpathy, sidecars
from topicap.data.holdout import Draw, split_by_picture
from topicap.data.image_files import ImageFiles, expected_file, usual_folder
from topicap.data.layout import Layout, existing, find_layout
from topicap.data.names import UNSUPPORTED, image_key, is_image
from topicap.data.pictures import with_signatures
from topicap.data.source import OWN, NoCaptions, Reading, Source, problem
from topicap.data.split_lists import read_split_lists
from topicap.data.splits import Assignment, given
from topicap.data.trained_on import images_seen_by
from topicap.io.errors import InputError

NEARBY = 3  # how deep the images are looked for in a root that lies above the folder that the user named


def locate(path: Path, splits: Path | None = None) -> Path:
    """Return the root of the dataset at or next to `path`, without reading any file.

    Images alone are a dataset when `splits` is Karpathy's JSON, which holds their captions.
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
    near_copies: bool = True,
    keep_in_training: Sequence[Path] | None = None,
    open_images: bool = True,
    memory: Path | None = None,
) -> Dataset:
    """Read the dataset at `path`.

    `splits` is Karpathy's JSON or a folder of split lists. Without it the dataset's own split is used, and a
    dataset that has none is split by `seed` and the two shares. The columns and the encoding are found
    from the files unless they are given. The pictures that the models in `keep_in_training` were trained on
    are put in the training split.

    Unless the split is a published one, every image is opened to find its copies, and what is learned is kept
    in the folder `memory`. Without `open_images` none is opened or dropped, so the split is only approximate.
    """
    draw = Draw(seed, val_share, test_share)
    path, splits = existing(path), splits and existing(splits)
    layout = _layout(path, splits)
    with _without_garbage_collection():
        is_named = path.is_file() and layout.root == path.parent
        files = ImageFiles(
            layout.root, sys.maxsize if is_named or layout.root.is_relative_to(path) else NEARBY
        )
        reading = Reading(
            image_column, caption_column or (), encoding, files.has_image, group_column=group_column
        )
        outside = [karpathy.read(splits, Reading())] if splits and _is_json(splits) else []
        source, *others = _sources(layout, path, files, outside, reading)
        if (image_column or caption_column) and not source.caption_columns:
            raise InputError(f"{source.origin} is in a published form, which has no columns to choose from.")
        if group_column and not any(entry.groups for entry in source.entries):
            raise InputError(
                f"{source.origin} gives no image a value under {group_column!r}. Correct or remove "
                "dataset.group_column (--group-column)."
            )
        for other in others:
            adopt_tokens(source, other)

        if splits and not outside:
            if not (partitions := read_split_lists(splits)):
                raise InputError(f"{splits} holds no split lists, such as train.txt, val.txt and test.txt")
        else:
            partitions = [each.partition for each in outside or [source, *others] if each.partition]
            partitions += (
                [] if outside else read_split_lists(layout.root, skip=[*layout.foreign, *layout.tables])
            )
        limit_captions(source)
        add_tokens(source)
        if partitions:
            assignment = given(source, partitions)
        else:
            assignment = Assignment("seeded", {entry.id: "train" for entry in source.entries}, [])
        dataset = _assemble(source, assignment, files, reading)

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
    empty = [split for split in SPLITS if not any(image.split == split for image in dataset.images)]
    problems = (*problem("splits with no images", empty), *source.problems, *_guessed_encodings(reading))
    return replace(dataset, problems=(*dataset.problems, *problems))


def _layout(path: Path, splits: Path | None) -> Layout:
    return find_layout(path, needs_annotations=not (splits and _is_json(existing(splits))))


def _is_json(splits: Path) -> bool:
    if not splits.is_dir() and splits.suffix.lower() != ".json":
        raise InputError(f"{splits} is one file. Give the folder of split lists, or Karpathy's JSON.")
    return not splits.is_dir()


def _sources(
    layout: Layout, path: Path, files: ImageFiles, outside: list[Source], reading: Reading
) -> list[Source]:
    """The source that gives the captions, followed by any others that describe the same images."""
    sources: list[Source] = []
    for form in FORMS:
        if paths := [file for file in layout.annotations if form.pattern.fullmatch(file.name.lower())]:
            sources += form.read(paths, reading)
    if not layout.annotations and (layout.tables or not outside):
        sources += _own_sources(layout, files, reading)
    sources += outside

    # Karpathy's three files are often unpacked together, beside the images of one.
    named = sources if len(sources) == 1 else [source for source in sources if source.origin == path]
    meant = [source for source in sources if layout.named in source.origin.parents] or sources
    candidates = named or [source for source in meant if any(files.find(source.entries)[0])] or meant
    first = candidates[0]
    if not first.entries:
        raise InputError(f"{first.origin} describes no images")
    if len(sources) == 1:
        return sources
    keys = {image_key(entry.name) for entry in first.entries}
    related = [
        source
        for source in sources
        if source is not first
        and source.has_tokens
        and any(image_key(e.name) in keys for e in source.entries)
    ]
    for rival in candidates[1:]:
        if not any(rival is source for source in related + outside):
            raise InputError(
                f"{layout.root} has captions in both {first.origin.name} and {rival.origin.name}. "
                "Give the path of the file to read."
            )
    return [first, *related]


def _own_sources(layout: Layout, files: ImageFiles, reading: Reading) -> list[Source]:
    """Tables come before the text files beside the images. Whichever is not read is reported."""
    beside = [text for _, text in sidecars.pairs(files.paths)]
    try:
        sources = FALLBACK.read(list(layout.tables), reading) if layout.tables else []
    except NoCaptions:
        if not beside:
            raise
        sources = []
    if sources:
        unread = problem("text files beside the images that are not read", beside)
    else:
        sources = [sidecars.read(layout.root, files.paths, reading)]
        unread = problem("tables that are not read", [table.name for table in layout.tables])
    return [replace(source, problems=[*source.problems, *unread]) for source in sources]


def _assemble(source: Source, assignment: Assignment, files: ImageFiles, reading: Reading) -> Dataset:
    entries = sorted(source.entries, key=lambda entry: (isinstance(entry.id, str), entry.id))
    unsplit = [entry.name for entry in entries if entry.id not in assignment.splits]
    fitting, likely = files.find(entries)
    found = [pair for pair in zip(entries, fitting, strict=True) if pair[0].id in assignment.splits]
    folder = usual_folder(paths[0] for _, paths in found if paths)

    images: dict[str, Image] = {}
    missing, misnamed = [], []
    for entry, paths in found:
        file = paths[0] if paths else expected_file(entry, folder)
        captions = tuple(caption for caption in entry.captions if caption.tokens)
        image = Image(entry.id, file, assignment.splits[entry.id], captions, entry.imgid)
        if paths:
            if (twin := images.setdefault(file, image)) is not image:
                raise InputError(
                    f"{source.origin}: the images {twin.id} and {image.id} have one file, {file}"
                )
        elif is_image(entry.name.rpartition(".")[0]) and not is_image(entry.name):  # Flickr8k's ….jpg.1
            misnamed.append(entry.name)
        else:
            missing.append(image)

    problems = (
        *problem("missing images", [image.file for image in missing]),
        *problem("captioned names left out, as they are in no split", unsplit),
        *problem("captioned names left out, as they are not names of images", misnamed),
        *problem("names in a split left out, as the annotations lack them", assignment.unknown),
        *problem("images in several folders, read from the first", [p[0] for _, p in found if len(p) > 1]),
        *problem("empty captions left out", [e.name for e, _ in found for c in e.captions if not c.tokens]),
        *problem("images with no caption", [image.file for image in images.values() if not image.captions]),
        *problem("photographs left out, as no caption names them", _unnamed(files, fitting)),
        *problem("images found under another folder or with leading zeros", likely),
    )
    partial = assignment.name == "karpathy" and assignment.unknown
    split_name = "karpathy-subset" if partial else assignment.name
    encodings = tuple(sorted({name.lower() for name in reading.encodings.values()}))
    chosen = Chosen(source.origin, source.image_column, source.caption_columns, encodings)
    return Dataset(
        files.root, source.name, split_name, tuple(images.values()), tuple(missing), problems, chosen
    )


def _unnamed(files: ImageFiles, fitting: list[list[str]]) -> list[str]:
    """A camera's raw file is not counted where its JPEG is."""
    named = {file for paths in fitting for file in paths}
    stems = {file.rpartition(".")[0] for file in files.paths if is_image(file)}
    return [
        file
        for file in files.paths
        if file not in named
        and (is_image(file) or (file.lower().endswith(UNSUPPORTED) and file.rpartition(".")[0] not in stems))
    ]


def _guessed_encodings(reading: Reading) -> list[str]:
    """Only ASCII and Unicode can be told from the bytes for certain."""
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


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """COCO is millions of small objects and no cycles, which the collector would scan again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
