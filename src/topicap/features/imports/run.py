"""Importing region features into a store, whose keys are then the dataset's image ids."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from pkgutil import resolve_name

from topicap.data.stored import Identity
from topicap.features.imports.files import feature_files
from topicap.features.imports.names import Names
from topicap.features.imports.record import Record
from topicap.features.settings import IMPORTED
from topicap.features.store import FeatureStore
from topicap.features.writer import StoreWriter
from topicap.io.errors import InputError, some_of
from topicap.io.progress import progress_bar

log = logging.getLogger(__name__)


def import_features(
    source: Path, images: Sequence[Identity], rule: str, folder: Path, identity: str
) -> list[str]:
    """Add the images that the store lacks. Returns a line for each that `source` does not hold whole.

    The official TSV files hold rows that are cut short and come again whole, so a bad record is no fault
    until the end.
    """
    store, names = FeatureStore(folder), Names(images, rule)
    lacking = {str(image.id) for image in images if str(image.id) not in store}
    width = store.widths[1] if len(lacking) < len(images) else None
    faults: dict[str, str] = {}
    strangers: list[str] = []
    with (
        StoreWriter(folder, {"identity": identity, "backbone": IMPORTED}) as writer,
        progress_bar("importing", len(images), "image", initial=len(images) - len(lacking)) as bar,
    ):
        for record in _records(feature_files(source)):
            key = names.find(record.name, record.place)
            if key is None and len(strangers) < 3:
                strangers.append(record.name[:40])
            if key not in lacking:
                continue
            try:
                features = record.read()
                if features.regions.shape[1] != (width := width or features.regions.shape[1]):
                    raise ValueError(f"has regions {features.regions.shape[1]} wide, and others have {width}")
            except ValueError as error:
                faults[key] = f"{record.place}: image {record.name} {error}"
                continue
            writer.add(key, features)
            lacking.remove(key)
            bar.update()
    if len(lacking) == len(images) and not faults:
        raise InputError(
            f"{source} holds none of the dataset's images: it has {some_of(strangers) or 'no features'}, and "
            f"they are like {images[0].id}. For Karpathy's imgid, the dataset's folder needs his JSON."
        )
    if mended := faults.keys() - lacking:
        log.info(f"Passed over bad records that came again whole: {some_of(sorted(mended))}.")
    absent = [f"{source}: image {key} is not there" for key in sorted(lacking - faults.keys())]
    return [fault for key, fault in faults.items() if key in lacking] + absent


def _records(files: Mapping[str, str]) -> Iterator[Record]:
    for file, reader in files.items():
        yield from resolve_name(reader)(Path(file))
