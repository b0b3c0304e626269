"""Finding a dataset's root and its annotation files from the path that a user gave."""

import os
from dataclasses import dataclass
from pathlib import Path

from topicap.data.folders import walk
from topicap.data.forms import FORMS
from topicap.data.names import is_image
from topicap.errors import InputError, some_of

_EXPECTED = "the images and one of " + ", ".join(form.example for form in FORMS)


@dataclass(frozen=True)
class Layout:
    root: Path
    annotations: list[Path]


def find_layout(path: Path, *, needs_annotations: bool = True) -> Layout:
    """Look at `path`, then one folder below it, then one above. Only names are read."""
    path = existing(path)
    if path.is_file():
        if not _annotations(path.parent, [path.name]):
            raise InputError(f"{path} is no annotation file. Give the folder that holds {_EXPECTED}.")
        path = path.parent

    if annotations := _roots(path, depth=1).get(path):
        return Layout(path, annotations)
    roots = _roots(path, depth=2)
    if len(roots) > 1:
        raise InputError(f"{path} holds several datasets. Give one of {some_of(list(roots))}.")
    if roots and path.parent not in roots:
        return Layout(*roots.popitem())
    if roots or _holds_images(path):
        if annotations := _roots(path.parent, depth=1).get(path.parent):
            return Layout(path.parent, annotations)
        if not needs_annotations:
            return Layout(path, [])
    raise InputError(f"{path} is not a dataset: expected a folder that holds {_EXPECTED}")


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


def _roots(top: Path, depth: int) -> dict[Path, list[Path]]:
    """The annotation files under `top`, by the root of the dataset that they belong to."""
    roots: dict[Path, list[Path]] = {}
    for folder, names in walk(top, depth):
        if files := _annotations(folder, names):
            roots.setdefault(_root_of(folder), []).extend(files)
    return roots


def _root_of(folder: Path) -> Path:
    """Annotations lie in the root, or in a folder of their own beside the images."""
    if folder.name == "annotations":  # whatever pictures it holds are COCO's masks
        return folder.parent
    if _holds_images(folder):
        return folder
    beside = (other for other, _ in walk(folder.parent, depth=1) if other not in (folder, folder.parent))
    if _holds_images(folder.parent, depth=0) or any(_holds_only_images(other) for other in beside):
        return folder.parent
    return folder


def _holds_images(folder: Path, depth: int = 2) -> bool:
    return any(any(map(is_image, names)) for _, names in walk(folder, depth))


def _holds_only_images(folder: Path) -> bool:
    """Tell a folder of images from a neighbouring dataset."""
    annotated = (_annotations(below, names) for below, names in walk(folder, depth=1))
    return _holds_images(folder, depth=1) and not any(annotated)


def _annotations(folder: Path, names: list[str]) -> list[Path]:
    names = [name for name in names if not is_image(name)]
    return [file for form in FORMS for file in form.files(folder, names)]
