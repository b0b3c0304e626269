"""Reading a dataset of any form: its captions, its split and its images' files."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from topicap.data.captions import add_tokens, adopt_tokens, limit_captions
from topicap.data.dataset import SPLITS, Dataset, Image
from topicap.data.forms import FALLBACK, FORMS, karpathy, sidecars
from topicap.data.image_files import ImageFiles, expected_file, usual_folder
from topicap.data.layout import Layout, existing, find_layout
from topicap.data.names import image_key, is_image
from topicap.data.source import OWN, Source, problem
from topicap.data.split_lists import read_split_lists
from topicap.data.splits import Assignment, completed, given, seeded
from topicap.io.errors import InputError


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
) -> Dataset:
    """Read the dataset at `path`.

    `splits` is Karpathy's JSON or a folder of split lists. Without it the dataset's own split is used, and a
    dataset that has none is split by `seed` and the two shares.
    """
    path, splits = existing(path), splits and existing(splits)
    layout = _layout(path, splits)
    with _without_garbage_collection():
        files = ImageFiles(layout.root)
        outside = [karpathy.read(splits)] if splits and _is_json(splits) else []
        source, *others = _sources(layout, path, files, outside)
        for other in others:
            adopt_tokens(source, other)

        if splits and not outside:
            if not (partitions := read_split_lists(splits)):
                raise InputError(f"{splits} holds no split lists, such as train.txt, val.txt and test.txt")
        else:
            partitions = [each.partition for each in outside or [source, *others] if each.partition]
            partitions += [] if outside else read_split_lists(layout.root, skip=layout.foreign)
        limit_captions(source)
        add_tokens(source)
        assignment = given(source, partitions) if partitions else seeded(source, seed, val_share, test_share)
        if source.name == OWN:
            assignment = completed(assignment, seeded(source, seed, val_share, test_share))
        return _assemble(layout.root, source, assignment, files)


def _layout(path: Path, splits: Path | None) -> Layout:
    return find_layout(path, needs_annotations=not (splits and _is_json(existing(splits))))


def _is_json(splits: Path) -> bool:
    if not splits.is_dir() and splits.suffix.lower() != ".json":
        raise InputError(f"{splits} is one file. Give the folder of split lists, or Karpathy's JSON.")
    return not splits.is_dir()


def _sources(layout: Layout, path: Path, files: ImageFiles, outside: list[Source]) -> list[Source]:
    """The source that gives the captions, followed by any others that describe the same images."""
    sources: list[Source] = []
    for form in FORMS:
        if paths := [file for file in layout.annotations if form.pattern.fullmatch(file.name.lower())]:
            sources += form.read(paths)
    sources += FALLBACK.read(list(layout.tables)) if layout.tables else []
    sources += [sidecars.read(layout.root)] if layout.has_sidecars else []
    sources += outside

    # Karpathy's three files are often unpacked together, beside the images of one.
    named = [source for source in sources if source.origin == path]
    meant = [source for source in sources if layout.named in source.origin.parents] or sources
    candidates = named or [source for source in meant if any(map(files.find, source.entries))] or meant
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


def _assemble(root: Path, source: Source, assignment: Assignment, files: ImageFiles) -> Dataset:
    entries = sorted(source.entries, key=lambda entry: (isinstance(entry.id, str), entry.id))
    unsplit = [entry.name for entry in entries if entry.id not in assignment.splits]
    found = [(entry, files.find(entry)) for entry in entries if entry.id in assignment.splits]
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

    filled = {image.split for image in images.values()}
    problems = (
        *problem("missing images", [image.file for image in missing]),
        *problem("captioned names left out, as they are in no split", unsplit),
        *problem("captioned names left out, as they are not names of images", misnamed),
        *problem("names in a split left out, as the annotations lack them", assignment.unknown),
        *problem("images in several folders, read from the first", [p[0] for _, p in found if len(p) > 1]),
        *problem("empty captions left out", [e.name for e, _ in found for c in e.captions if not c.tokens]),
        *problem("images with no caption", [image.file for image in images.values() if not image.captions]),
        *problem("splits with no images", [split for split in SPLITS if split not in filled]),
        *source.problems,
    )
    partial = assignment.name == "karpathy" and assignment.unknown
    split_name = "karpathy-subset" if partial else assignment.name
    return Dataset(root, source.name, split_name, tuple(images.values()), tuple(missing), problems)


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
