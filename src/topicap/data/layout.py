"""Finding a dataset's root and its annotation files from the path that a user gave."""

import os
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from topicap.data.embedded import holds_pictures
from topicap.data.folders import walk
from topicap.data.formats import FALLBACK, FORMS, glance, karpathy, sidecars
from topicap.data.names import UNSUPPORTED, image_key, is_image
from topicap.data.source import SPLIT_WORDS
from topicap.io.errors import InputError, some_of

_EXPECTED = "the images and one of " + ", ".join(
    [FALLBACK.example, sidecars.EXAMPLE, *(form.example for form in FORMS)]
)

_ARCHIVES = (".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz", ".7z", ".rar")


@dataclass(frozen=True)
class Layout:
    root: Path
    annotations: list[Path]  # with no annotations and no tables, text files beside the images are read
    tables: Sequence[Path] = ()  # a user's own, where there are no annotations
    named: Path | None = None  # the folder of captions that the user gave, where it lies below the root
    foreign: Sequence[Path] = ()  # the folders beside it that hold other captions


Finder = Callable[[Path, list[str]], list[Path]]  # the files of some forms among a folder's


def find_layout(path: Path, *, needs_annotations: bool = True) -> Layout:
    """A published form comes first, then a user's own table, then text files beside the images."""
    path = existing(path)
    if path.is_file():
        if path.name.lower().endswith(_ARCHIVES):
            raise InputError(f"{path} is an archive. Unpack it, and give the folder.")
        if not _annotations(path.parent, [path.name]):
            if not FALLBACK.pattern.fullmatch(path.name.lower()):
                raise InputError(f"{path} is no annotation file. Give the folder that holds {_EXPECTED}.")
            return Layout(_root_of(path.parent), [], [path])
        path = path.parent
    return _without_neighbours(_search(path, needs_annotations), path)


def _search(path: Path, needs_annotations: bool) -> Layout:
    if found := _near(path, _annotations, look_up=False):
        return Layout(*found)
    if not needs_annotations and _holds_images(path):
        return Layout(*(_near(path, _annotations) or (path, [])))
    if found := _near(path, _tables, look_up=False):
        return Layout(found[0], [], found[1])
    if any(any(sidecars.pairs(names)) for _, names in walk(path)):
        return Layout(path, [])
    keys = {image_key(name).lstrip("0") for _, names in walk(path) for name in names if is_image(name)}
    if found := _near(path, partial(_tables, confirm=partial(glance.mentions, keys=keys)), look_up=False):
        return Layout(found[0], [], found[1])
    if not keys and (
        archives := [n for _, names in walk(path, 1) for n in names if n.lower().endswith(_ARCHIVES)]
    ):
        raise InputError(
            f"{path} holds no images, but {some_of(sorted(archives))}. Unpack the archives first."
        )
    if found := _near(path, _annotations):
        return Layout(*found)
    if found := _near(path, _tables):
        return Layout(found[0], [], found[1])
    tables = [
        name for _, names in walk(path, 0) for name in names if FALLBACK.pattern.fullmatch(name.lower())
    ]
    looked = f". No image's name stands beside a caption in {some_of(sorted(tables))}." if tables else ""
    raise InputError(f"{path} is not a dataset: expected a folder that holds {_EXPECTED}{looked}")


def _without_neighbours(layout: Layout, path: Path) -> Layout:
    """A folder of captions shares its root's images, but not the captions that lie beside it.

    Karpathy's JSON is kept for a folder that has none, as it gives other forms their split and tokens.
    """
    files = [*layout.annotations, *layout.tables]
    own = [file for file in files if path in file.parents]
    if not own or layout.root != path.parent or path.name.lower() in SPLIT_WORDS:
        return layout
    his = [file for file in layout.annotations if karpathy.FORM.pattern.fullmatch(file.name.lower())]
    kept = {*own, *his} if set(own).isdisjoint(his) else set(own)
    return replace(
        layout,
        annotations=[file for file in layout.annotations if file in kept],
        tables=[file for file in layout.tables if file in kept],
        named=path,
        foreign=[file.parent for file in files if file not in kept and file.parent != layout.root],
    )


def _near(path: Path, find: Finder, look_up: bool = True) -> tuple[Path, list[Path]] | None:
    """A root and its files: at `path`, one folder below it, or one above."""
    if files := _roots(path, 1, find).get(path):
        return path, files
    roots = _roots(path, 2, find)
    if len(roots) > 1:
        raise InputError(f"{path} holds several datasets. Give one of {some_of(list(roots))}.")
    if roots and path.parent not in roots:
        return roots.popitem()
    above = roots or (look_up and _holds_images(path))
    return (
        (path.parent, files) if above and (files := _roots(path.parent, 1, find).get(path.parent)) else None
    )


def existing(path: Path) -> Path:
    """Make a user's path absolute, keeping its links, and refuse one that cannot be opened."""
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


def _roots(top: Path, depth: int, find: Finder) -> dict[Path, list[Path]]:
    """The annotation files under `top`, by the root of the dataset that they belong to."""
    roots: dict[Path, list[Path]] = {}
    for folder, names in walk(top, depth):
        if files := find(folder, names):
            roots.setdefault(_root_of(folder), []).extend(files)
    return roots


def _root_of(folder: Path) -> Path:
    """Annotations lie in the root, or in a folder of their own beside the images."""
    if folder.name == "annotations":  # whatever pictures it holds are COCO's masks
        return folder.parent
    if folder.name.lower() in SPLIT_WORDS and any(
        other.name.lower() in SPLIT_WORDS.keys() - {folder.name.lower()} for other in folder.parent.iterdir()
    ):
        return folder.parent
    if _holds_images(folder) or any(map(holds_pictures, folder.glob("*.parquet"))):
        return folder
    beside = (other for other, _ in walk(folder.parent, depth=1) if other not in (folder, folder.parent))
    if _holds_images(folder.parent, depth=0) or any(_holds_only_images(other) for other in beside):
        return folder.parent
    return folder


def _holds_images(folder: Path, depth: int = sys.maxsize) -> bool:
    return any(
        is_image(n) or n.lower().endswith(UNSUPPORTED) for _, names in walk(folder, depth) for n in names
    )


def _holds_only_images(folder: Path) -> bool:
    """Tell a folder of images from a neighbouring dataset."""
    annotated = (
        _annotations(below, names) or _tables(below, names) for below, names in walk(folder, depth=1)
    )
    return _holds_images(folder, depth=1) and not any(annotated)


def _annotations(folder: Path, names: list[str]) -> list[Path]:
    names = [name for name in names if not is_image(name)]
    return [file for form in FORMS for file in form.files(folder, names)]


def _tables(folder: Path, names: list[str], confirm: Callable[[Path], bool] = FALLBACK.confirm) -> list[Path]:
    if "captions.csv" in names and (folder / ".views").is_dir():  # our own results, in the dataset's folder
        return []
    pictures = {part for name in names if is_image(name) for part in (name, name.rpartition(".")[0])}
    others = (n for n in names if n not in pictures and re.sub(r"(?i)\.(txt|json)$", "", n) not in pictures)
    return replace(FALLBACK, confirm=confirm).files(folder, others)
