"""Copying a feature store to a node's own disk, where shuffled reads are quick."""

import logging
import os
import shutil
from pathlib import Path

from filelock import FileLock

from topicap.io.files import atomic
from topicap.io.progress import progress_bar

log = logging.getLogger(__name__)


def local_copy(store: Path, place: str) -> Path:
    """Copy the store into the folder `place`, and return the copy. Jobs on one node share it.

    `place` may hold environment variables. If no copy can be made, this warns and returns `store`.
    """
    expanded = os.path.expandvars(place)
    folder = Path(expanded).expanduser() / f"topicap-features-{os.getuid()}" / store.name
    try:
        if "$" in expanded:
            raise OSError("it names a variable that is not set here")
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".lock"):
            _mirror(store, folder)
    except OSError as error:
        log.warning(f"compute.local_copy: {place} cannot be used ({error}). Reading {store} in place.")
        return store
    return folder


def _mirror(store: Path, folder: Path) -> None:
    """Make `folder` hold the store's files.

    Names are enough to compare, because a store's files never change and each is copied atomically.
    """
    files = {path.name: path for path in store.glob("*.arrow")}
    for path in [*folder.glob("*.arrow"), *folder.glob(".*.partial")]:
        if path.name not in files:
            path.unlink()
    lacking = [path for name, path in files.items() if not (folder / name).exists()]
    size = sum(path.stat().st_size for path in lacking)
    if size > shutil.disk_usage(folder).free:
        raise OSError(f"it has no room for {size / 1e9:.1f} GB")
    with progress_bar("copying features", size, "B", quiet_for=5) as bar:
        for path in [*lacking, *store.glob("skipped.json")]:
            with atomic(folder / path.name) as scratch:
                shutil.copyfile(path, scratch)
            bar.update(path.stat().st_size)
