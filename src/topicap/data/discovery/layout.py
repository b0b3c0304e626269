"""Finding a dataset's root folder and its caption files, from the path that the user gave.

Only the first few kilobytes of any file are read here. Images may lie outside the given folder, as they do
for `Flickr8k_text/`, but captions are never taken from outside it.
"""

import os
import re
import sys
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from topicap.data.embedded import holds_pictures
from topicap.data.formats import PUBLISHED_FORMATS, karpathy, own, sidecars
from topicap.data.formats.choice import IMAGE_NAMES, is_header
from topicap.data.formats.sheets import WORKBOOKS
from topicap.data.names import IMAGE_NAME, UNSUPPORTED, image_key, is_image
from topicap.data.source import SPLIT_WORDS, NoCaptions, Reading
from topicap.io.errors import InputError, some_of
from topicap.io.folders import walk

_EXPECTED = "the images and one of " + ", ".join(
    [
        "captions.csv with the columns image and caption",
        "a .txt, .json or .xmp beside each image",
        "a folder with a .txt for each image",
        *(each.example for each in PUBLISHED_FORMATS),
    ]
)
_ARCHIVES = (".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz", ".7z", ".rar")
_SEPARATOR, _LETTER = r"[,;|\t]", r"[^\W\d_]"
_IMAGE_BESIDE_TEXT = (
    rf'{IMAGE_NAME}(#\S+\s|\?\S*{_SEPARATOR}|"? *{_SEPARATOR}).*{_LETTER}|{_SEPARATOR}.*{IMAGE_NAME}'
)
# The files that come with COCO and Flickr8k, and are known to hold no captions of their own.
_COMPANIONS = re.compile(
    r"(instances|person_keypoints|stuff|panoptic|image_info)_.*|(expert|crowdflower)annotations.*|.*\.lemma\..*"
)

Finder = Callable[[Path, list[str]], list[Path]]  # picks caption files from a folder and its files' names


@dataclass(frozen=True)
class Layout:
    root: Path
    """The folder that holds the images. The images' paths are stored relative to it."""
    annotations: list[Path]
    """The files in a published format."""
    tables: Sequence[Path] = ()
    """The other files that may hold captions. They are looked for only if there are no annotations."""
    foreign: Sequence[Path] = ()
    """The folders beside the given one that hold other captions. Their split lists are not read."""


def existing(path: Path) -> Path:
    """Return a user's path as an absolute one that keeps its links. Raise an error if it cannot be opened."""
    path = Path(os.path.expanduser(path))  # noqa: PTH111 (pathlib's raises for an unknown user)
    path = path.resolve() if ".." in path.parts else path.absolute()
    try:
        if path.is_dir():
            os.scandir(path).close()
        path.stat()
    except FileNotFoundError:
        raise InputError(f"{path} does not exist") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from error
    return path


def find_layout(path: Path, *, needs_captions: bool = True) -> Layout:
    """Return the root and the caption files of the dataset at `path`, which is a folder or a caption file."""
    path = existing(path)
    if path.is_file():
        if path.name.lower().endswith(_ARCHIVES):
            raise InputError(f"{path} is an archive. Unpack it, and give the folder.")
        if not _annotations(path.parent, [path.name]):
            if not own.is_table(path.name):
                raise InputError(f"{path} is not a caption file. Give the folder that holds {_EXPECTED}.")
            return Layout(_root_of(path.parent), [], [path])
        path = path.parent
    return _without_neighbours(_search(path, needs_captions), path)


def _search(path: Path, needs_captions: bool) -> Layout:
    """Look for a published format, then for tables, and then for images whose captions lie with them."""
    layout = _find_annotations(path)
    if layout:
        return layout
    if not needs_captions and _holds_images(path):
        return Layout(path, [])
    layout = _find_tables(path, _tables)
    if layout:
        return _without_text_folders(layout, path)
    if any(any(sidecars.pairs(names)) for _, names in walk(path)):
        return Layout(path, [])
    keys = _image_keys(path)
    layout = _find_tables(path, partial(_tables, confirm=partial(_mentions_images, keys=keys)))
    if layout:
        return _without_text_folders(layout, path)
    if keys:
        return Layout(path, [])
    archives = sorted(
        name for _, names in walk(path, 1) for name in names if name.lower().endswith(_ARCHIVES)
    )
    if archives:
        raise InputError(f"{path} holds no images, but {some_of(archives)}. Unpack the archives first.")
    raise not_a_dataset(path)


def _find_annotations(path: Path) -> Layout | None:
    roots = _by_root(path, 1, _annotations)
    if path in roots:
        return Layout(path, roots[path])
    roots = _by_root(path, 2, _annotations)
    if len(roots) > 1:
        raise InputError(f"{path} holds several datasets. Give one of {some_of(list(roots))}.")
    if path.parent in roots:  # `_without_neighbours` decides which of the parent's files are kept
        return Layout(path.parent, _by_root(path.parent, 1, _annotations)[path.parent])
    return Layout(*roots.popitem()) if roots else None


def _find_tables(path: Path, find: Finder) -> Layout | None:
    roots = _by_root(path, 2, find)
    if not roots:
        return None
    if list(roots) == [path.parent]:
        return Layout(path.parent, [], _by_root(path.parent, 1, find)[path.parent])
    with_images = [root for root in roots if root == path or _holds_images(root)] or list(roots)
    tables = [table for root in with_images for table in roots[root]]
    if len(with_images) == 1:
        return Layout(with_images[0], [], tables)
    return Layout(path.parent if path.parent in with_images else path, [], tables)


def _without_text_folders(layout: Layout, path: Path) -> Layout:
    """Return the layout without files such as `captions/dog.txt`, whose text may mention an image's name."""
    if not any(table.suffix.lower() == ".txt" and table.parent != path for table in layout.tables):
        return layout
    files = [(folder / name).relative_to(path).as_posix() for folder, names in walk(path) for name in names]
    texts = {path / text for _, text, _ in sidecars.pairs_across_folders(files)}
    tables = [table for table in layout.tables if table not in texts]
    return replace(layout, tables=tables) if tables else Layout(path, [])


def _without_neighbours(layout: Layout, path: Path) -> Layout:
    """Return the layout without the caption files that lie outside `path`.

    Karpathy's JSON is kept if `path` has none, because it gives the split and the tokens of other formats.
    """
    if layout.root != path.parent:
        return layout
    files = [*layout.annotations, *layout.tables]
    kept = {file for file in files if path in file.parents}
    karpathys = [file for file in layout.annotations if karpathy.FORMAT.pattern.fullmatch(file.name.lower())]
    if kept.isdisjoint(karpathys):
        kept.update(karpathys)
    return replace(
        layout,
        annotations=[file for file in layout.annotations if file in kept],
        tables=[file for file in layout.tables if file in kept],
        foreign=[file.parent for file in files if file not in kept and file.parent != layout.root],
    )


def unread_tables(layout: Layout) -> list[Path]:
    """Return the files beside a published format's annotations that may hold other captions."""
    folders = {file.parent for file in layout.annotations}
    tables = (
        table
        for folder in sorted(folders)
        for _, names in walk(folder, 0)
        for table in _tables(folder, names)
    )
    return [t for t in tables if t not in layout.annotations and not _COMPANIONS.fullmatch(t.name.lower())]


def captions_above(path: Path) -> list[Path]:
    """Return the caption files outside `path` that its parent folder has for the images inside it."""
    if not _holds_images(path):
        return []
    naming_ours = partial(_tables, confirm=partial(_mentions_images, keys=_image_keys(path)))
    for find in (_annotations, naming_ours):
        files = _by_root(path.parent, 1, find).get(path.parent, [])
        outside = [file for file in files if path not in file.parents]
        if outside:
            return outside
    return []


def not_a_dataset(path: Path) -> InputError:
    """Return the error for a folder in which no captions were found, with the likeliest cause."""
    tables = sorted(name for _, names in walk(path, 0) for name in names if own.is_table(name))
    empty = [name for name in tables if not _start_of(path / name).strip()]
    if empty:
        return InputError(f"{path / empty[0]} is empty, and {path} has no other captions.")
    above = [file.relative_to(path.parent) for file in captions_above(path)]
    if above:
        return InputError(
            f"{path} has no caption file, and captions are not read from outside the folder that you name. "
            f"Its parent folder has {some_of(above)}. To use that, give {path.parent} as the dataset. "
            "To use the descriptions inside the photographs, give --caption-column xmp, iptc or exif."
        )
    looked = f". No image's name stands beside a caption in {some_of(tables)}." if tables else ""
    return NoCaptions(f"{path} is not a dataset: expected a folder that holds {_EXPECTED}{looked}")


# Folders


def _by_root(top: Path, depth: int, find: Finder) -> dict[Path, list[Path]]:
    """Return the caption files below `top`, grouped by the root of the dataset that they belong to."""
    roots: dict[Path, list[Path]] = {}
    for folder, names in walk(top, depth):
        files = find(folder, names)
        if files:
            roots.setdefault(_root_of(folder), []).extend(files)
    return roots


def _root_of(folder: Path) -> Path:
    """Return the root for caption files in `folder`: that folder, or its parent if that has the images."""
    if folder.name == "annotations":  # any pictures in it are COCO's segmentation masks
        return folder.parent
    if folder.name.lower() in SPLIT_WORDS:
        other_splits = SPLIT_WORDS.keys() - {folder.name.lower()}
        if any(sibling.name.lower() in other_splits for sibling in folder.parent.iterdir()):
            return folder.parent
    if _holds_images(folder) or any(map(holds_pictures, folder.glob("*.parquet"))):
        return folder
    siblings = (other for other, _ in walk(folder.parent, depth=1) if other not in (folder, folder.parent))
    if _holds_images(folder.parent, depth=0) or any(map(_holds_only_images, siblings)):
        return folder.parent
    return folder


def _holds_images(folder: Path, depth: int = sys.maxsize) -> bool:
    names = (name for _, names in walk(folder, depth) for name in names)
    return any(is_image(name) or name.lower().endswith(UNSUPPORTED) for name in names)


def _holds_only_images(folder: Path) -> bool:
    """Return True for a folder of images, and False for another dataset that has its own captions."""
    captions = (_annotations(below, names) or _tables(below, names) for below, names in walk(folder, depth=1))
    return _holds_images(folder, depth=1) and not any(captions)


def _image_keys(folder: Path) -> set[str]:
    return {image_key(name).lstrip("0") for _, names in walk(folder) for name in names if is_image(name)}


# Files


def _start_of(path: Path) -> str:
    """Return the start of a file without UTF-16's zero bytes, so its ASCII is right in any encoding."""
    try:
        with path.open("rb") as file:
            return file.read(16_384).replace(b"\0", b"").decode("utf-8", "ignore").lstrip("\ufeff")
    except OSError:
        return ""


def _may_hold_captions(path: Path) -> bool:
    """Return whether the file is worth parsing. A split list names only images, and a README names none."""
    suffix = path.suffix.lower()
    if suffix in (".parquet", *WORKBOOKS):
        return True
    start = _start_of(path)
    if suffix in own.JSON_SUFFIXES:
        return bool(re.search(IMAGE_NAME, start))
    if suffix != ".txt" and re.search(IMAGE_NAME, start) and re.search(_SEPARATOR, start):
        return True
    lines = [line[:500] for line in start.splitlines()[:50]]
    return any(
        re.search(_IMAGE_BESIDE_TEXT, line) or is_header(re.split(_SEPARATOR, line), Reading(), IMAGE_NAMES)
        for line in lines
    )


def _mentions_images(path: Path, keys: Container[str]) -> bool:
    """Return whether the file has one of these images' names, with or without a suffix, beside other text."""
    lines = [line for line in _start_of(path).splitlines() if re.search(r"\S[\s,;|]+\S", line)]
    cells = [cell.strip() for line in lines for cell in re.split(r'[,;|\t":#\uff1a]', line) if cell.strip()]
    return any(image_key(name).lstrip("0") in keys for cell in cells for name in (cell, cell.split()[0]))


def _annotations(folder: Path, names: list[str]) -> list[Path]:
    names = [name for name in names if not is_image(name)]
    return [file for each in PUBLISHED_FORMATS for file in each.files(folder, names)]


def _tables(
    folder: Path, names: list[str], confirm: Callable[[Path], bool] = _may_hold_captions
) -> list[Path]:
    """Return the folder's files that may be tables of captions, without the sidecars of single images."""
    tables = [name for name in names if own.is_table(name) and not sidecars.is_named_after_image(name)]
    if not tables or _is_topicap_output(folder):
        return []
    stems = {name.rpartition(".")[0] for name in names if is_image(name)}
    paths = (folder / name for name in tables if re.sub(r"(?i)\.(txt|json)$", "", name) not in stems)
    return sorted(filter(confirm, paths))


def _is_topicap_output(folder: Path) -> bool:
    """Return whether the folder is a part of a topicap project's `results/` or `work/`."""
    in_results = (folder / ".views").is_dir() or (folder.parent / ".views").is_dir()
    return in_results or (folder.parent / "digests").is_dir()
