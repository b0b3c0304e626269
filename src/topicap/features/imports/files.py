"""Finding the files of region features under a path, and each one's form. Planning uses this too."""

import re
from pathlib import Path

from topicap.io.digests import walk
from topicap.io.errors import InputError

READERS = {
    r"\.tsv(\.\d+)?$": "topicap.features.imports.tsv:records",
    r"\.np[yz]$": "topicap.features.imports.arrays:numpy_records",
    r"\.lmdb$|(^|/)data\.mdb$": "topicap.features.imports.arrays:lmdb_records",
    r"\.(hdf5|h5)$": "topicap.features.imports.arrays:hdf5_records",
}
_FORMS = [(re.compile(pattern, re.IGNORECASE), reader) for pattern, reader in READERS.items()]


def feature_files(path: Path) -> dict[str, str]:
    """Each file at or below `path`, with the name of its reader."""
    files = sorted(file for file, _, _ in walk(path) if "__MACOSX" not in file)
    found = {file: reader for file in files for pattern, reader in _FORMS if pattern.search(file)}
    if not found:
        raise InputError(
            f"{path} holds no region features: expected files that end in .tsv, .tsv.0, .npz, .npy, .lmdb "
            "or .hdf5. An archive must be unpacked first."
        )
    return found
