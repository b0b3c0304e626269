"""Recognising a picture by its content, whatever its name, size or encoding.

A file has a *key*, the digest of its bytes, and a *signature*, which survives resizing and re-encoding.
A signature is a hexadecimal string with three parts:

- a 256-bit perceptual hash (ImageHash's pHash) of the picture in grey;
- its colours on a 4 × 4 grid, which tell a red shirt from a blue one of the same cut;
- a 25-bit pHash, the *outline*, which re-encoding rarely changes at all. A seeded split is drawn from it.
"""

import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from topicap.data.dataset import Dataset
from topicap.data.embedded import is_embedded, read_embedded
from topicap.data.images import keys_with_bit_depth, open_image
from topicap.io.digests import content_digest, digest, file_digests
from topicap.io.errors import InputError
from topicap.io.files import read_json_or_empty, write_text
from topicap.io.progress import progress_bar
from topicap.runtime.prefetch import prefetch

# Models store signatures, so a change to their parts needs a new format in trained_on.py.
HASH_BYTES, COLOUR_BYTES = 32, 48
THUMBNAIL = 64  # pixels a side
DECODED_SIDE = 4 * THUMBNAIL  # a large JPEG is decoded at a reduced size, but no less than this

# Two pictures are copies if both limits hold. docs/datasets.md gives the measurements behind them.
MAX_DIFFERENT_BITS = 32
MAX_COLOUR_DIFFERENCE = 12  # of 255, in any cell and channel
NEIGHBOURS = 8  # how many of the following pictures each is compared with, in each sorted order


def file_keys(root: Path, files: Sequence[str], memory: Path | None) -> list[str]:
    """Return the digest of each file's bytes, which is also its key in a feature store."""
    embedded = (file for file in files if is_embedded(f"{root}/{file}"))
    keys = {file: content_digest(read_embedded(root / file)) for file in embedded}
    on_disk = [file for file in files if file not in keys]
    digests = file_digests(root, on_disk, memory) if memory else [content_digest(root / f) for f in on_disk]
    keys.update(zip(on_disk, digests, strict=True))
    return keys_with_bit_depth(root, files, [keys[file] for file in files], memory)


def signature_of(picture: Image.Image) -> str:
    """Return the signature of an RGB picture."""
    import imagehash  # imported here to keep planning fast

    thumbnail = picture.resize((THUMBNAIL, THUMBNAIL), Image.Resampling.LANCZOS)
    grey = thumbnail.convert("L")
    detail = np.packbits(imagehash.phash(grey, hash_size=16).hash)
    if np.ptp(np.asarray(grey)) == 0:  # the hash of a blank picture would be rounding noise
        detail[:] = 0
    colours = thumbnail.resize((4, 4), Image.Resampling.BOX)
    outline = np.packbits(imagehash.phash(grey, hash_size=5, highfreq_factor=12).hash)
    return (detail.tobytes() + colours.tobytes() + outline.tobytes()).hex()


def outline_of(signature: str) -> str:
    return signature[2 * (HASH_BYTES + COLOUR_BYTES) :]


def _matching_only_itself(signature: str) -> str:
    """Return a signature whose perceptual hash is scrambled, so that no similar picture is near it."""
    return signature and hashlib.sha256(signature.encode()).hexdigest() + signature[2 * HASH_BYTES :]


def with_signatures(dataset: Dataset, memory: Path | None, near_copies: bool) -> Dataset:
    """Return the dataset with its images' signatures. Without `near_copies`, only equal pictures match."""
    signatures = file_signatures(dataset.root, [image.file for image in dataset.images], memory)
    if not near_copies:
        signatures = list(map(_matching_only_itself, signatures))
    pairs = zip(dataset.images, signatures, strict=True)
    return replace(dataset, images=tuple(replace(image, signature=signature) for image, signature in pairs))


def file_signatures(root: Path, files: Sequence[str], memory: Path | None = None) -> list[str]:
    """Return each file's signature, or "" if it is not a readable image.

    With `memory`, a folder, each picture is opened only the first time that it is seen.
    """
    if memory is None:
        return list(_read_signatures(root, files))
    remembered = memory / f"signatures-{digest(str(root.resolve()))}.json"
    known, keys = read_json_or_empty(remembered), file_keys(root, files, memory)
    new = {key: file for key, file in zip(keys, files, strict=True) if key not in known}
    try:
        for key, signature in zip(new, _read_signatures(root, list(new.values())), strict=True):
            if signature:
                known[key] = signature
    finally:  # an interrupted run keeps what it has done
        if any(key in known for key in new):
            write_text(remembered, json.dumps(known))
    return [known.get(key, "") for key in keys]


def remembered_signatures(memory: Path) -> dict[str, str]:
    """Return the signature of every file that `file_signatures` has opened, by the file's key."""
    return {
        key: found
        for file in memory.glob("signatures-*.json")
        for key, found in read_json_or_empty(file).items()
    }


def _read_signatures(root: Path, files: Sequence[str]) -> Iterator[str]:
    def read(file: str) -> str:
        try:
            return signature_of(open_image(root / file, min_side=DECODED_SIDE))
        except InputError:
            return ""  # `topicap inspect` and feature extraction name the unreadable files

    with progress_bar("comparing images", len(files), "image", quiet_for=5) as bar:
        for signature in prefetch(read, files, threads=min(os.cpu_count() or 1, 8), ahead=64):
            yield signature
            bar.update()


def find_copies(signatures: Sequence[str]) -> list[tuple[int, int]]:
    """Return pairs of indices whose pictures are copies of each other. An empty signature is in no pair.

    Of many copies of one picture, enough pairs are returned to connect them all.
    """
    first_with: dict[str, int] = {}
    pairs = set()
    for index, signature in enumerate(signatures):
        if signature and first_with.setdefault(signature, index) != index:
            pairs.add((first_with[signature], index))
    # Blank pictures have nothing to recognise, so they are copies only when they are equal.
    distinct = [signature for signature in first_with if not signature.startswith("00" * HASH_BYTES)]
    if len(distinct) > 1:
        table = np.frombuffer(bytes.fromhex("".join(distinct)), np.uint8).reshape(len(distinct), -1)
        pairs |= {(first_with[distinct[a]], first_with[distinct[b]]) for a, b in _similar_pairs(table)}
    return sorted(pairs)


def _similar_pairs(table: np.ndarray) -> Iterator[tuple[int, int]]:
    """Yield the index pairs of signatures that are within both limits, without comparing every pair.

    Copies differ in few bits, so they almost always agree in one of the hash's sixteen 16-bit bands. For each
    band, the pictures are sorted by it and then by brightness, and each is compared with the next few.
    """
    hashes = np.ascontiguousarray(table[:, :HASH_BYTES])
    colours = table[:, HASH_BYTES : HASH_BYTES + COLOUR_BYTES].astype(np.int16)
    brightness = colours.sum(axis=1)
    for band in hashes.view(np.uint16).T:
        order = np.lexsort((brightness, band))
        for step in range(1, NEIGHBOURS + 1):
            first, second = order[:-step], order[step:]
            in_one_bucket = band[first] == band[second]
            first, second = first[in_one_bucket], second[in_one_bucket]
            different_bits = np.unpackbits(hashes[first] ^ hashes[second], axis=1).sum(axis=1)
            colour_difference = np.abs(colours[first] - colours[second]).max(axis=1)
            alike = (different_bits <= MAX_DIFFERENT_BITS) & (colour_difference <= MAX_COLOUR_DIFFERENCE)
            lower, higher = np.minimum(first, second)[alike], np.maximum(first, second)[alike]
            yield from zip(lower.tolist(), higher.tolist(), strict=True)


def connected(count: int, pairs: Sequence[tuple[int, int]]) -> list[list[int]]:
    """Divide `range(count)` into the groups that the pairs connect, in the order of their first members."""
    if not pairs:
        return [[index] for index in range(count)]
    from scipy.sparse import coo_array  # imported here because most datasets have no copies
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(pairs), bool), tuple(np.array(pairs, np.int32).T)), shape=(count, count))
    groups: dict[int, list[int]] = {}
    for index, label in enumerate(connected_components(graph, directed=False)[1].tolist()):
        groups.setdefault(label, []).append(index)
    return list(groups.values())
