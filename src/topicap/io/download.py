"""Downloading files with retries and resumption, verifying checksums, and unpacking zip archives safely."""

import errno
import hashlib
import logging
import re
import shutil
import time
import zlib
from http import HTTPStatus
from http.client import HTTPException, HTTPResponse
from pathlib import Path, PurePosixPath
from urllib.error import HTTPError
from urllib.request import Request, urlopen
from zipfile import BadZipFile, ZipFile

from topicap.io.errors import InputError
from topicap.io.files import write_text
from topicap.io.progress import progress_bar

log = logging.getLogger(__name__)
TIMEOUT_SECONDS = 60
# The pause before a retry doubles from the first value up to the second. A download is given up after
# `TRIES` tries in a row that add no byte, which is five minutes of pauses.
PAUSE_SECONDS, MAX_PAUSE_SECONDS = 2.0, 60.0
TRIES = 10
DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EACCES, errno.EROFS)


def unreachable(url: str, is_retry: bool = False) -> str | None:
    """Return why `url` cannot be downloaded, or None if it answers. A temporary error is retried once."""
    try:
        urlopen(Request(url, headers={"Range": "bytes=0-0"}), timeout=15).close()
    except (OSError, HTTPException, ValueError) as error:
        if is_retry or not _may_be_temporary(error):
            return _cause(error)
        time.sleep(PAUSE_SECONDS)
        return unreachable(url, is_retry=True)
    return None


def fetch(url: str, target: Path, save_as: Path | None = None) -> None:
    """Download `url` to `target`, unless that file exists. An interrupted download resumes where it stopped.

    If the download fails, the error tells the user to get the file by hand and put it at `save_as`, which
    is `target` by default.
    """
    part = target.with_name(f"{target.name}.part")
    target.parent.mkdir(parents=True, exist_ok=True)
    largest_size = failed_tries = 0
    while not target.exists():
        try:
            _transfer(url, part)
        except (OSError, HTTPException, ValueError) as error:
            if getattr(error, "errno", None) in DISK_ERRORS:
                raise
            size = part.stat().st_size if part.exists() else 0
            if size > largest_size:
                largest_size, failed_tries = size, 0
            failed_tries += 1
            if failed_tries == TRIES or not _may_be_temporary(error):
                raise InputError(
                    f"{url} could not be downloaded ({_cause(error)}). Run again to resume, "
                    f"or fetch it some other way and save it as {save_as or target}."
                ) from error
            pause = min(PAUSE_SECONDS * 2 ** (failed_tries - 1), MAX_PAUSE_SECONDS)
            log.warning(f"{url}: {_cause(error)}. Trying again in {pause:.0f} s.")
            time.sleep(pause)
        else:
            part.replace(target)
            _version_file(part).unlink(missing_ok=True)


def _may_be_temporary(error: Exception) -> bool:
    """Return whether a later try could succeed, as after a lost connection but not after a 404."""
    if isinstance(error, HTTPError):
        return error.code >= 500 or error.code in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
    return not isinstance(error, ValueError)


def _cause(error: Exception) -> str:
    if isinstance(error, HTTPError):
        return str(error)
    return str(getattr(error, "reason", error))


def _version_file(part: Path) -> Path:
    """Return the path of the file that holds the server's ETag or date for a partial download.

    The server resumes only if its file still has that version, so two versions are never joined.
    """
    return part.with_name(f"{part.name}.stamp")


def _open(url: str, part: Path) -> HTTPResponse:
    """Request the rest of a partial download if there is one, and otherwise the whole file."""
    if part.exists() and _version_file(part).exists():
        headers = {"Range": f"bytes={part.stat().st_size}-", "If-Range": _version_file(part).read_text()}
        try:
            return urlopen(Request(url, headers=headers), timeout=TIMEOUT_SECONDS)
        except HTTPError as error:
            if error.code != HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                raise
    return urlopen(url, timeout=TIMEOUT_SECONDS)


def _transfer(url: str, part: Path) -> None:
    """Make one try at completing the file `part`."""
    with _open(url, part) as response:
        start = part.stat().st_size if response.status == HTTPStatus.PARTIAL_CONTENT else 0
        with part.open("ab" if start else "wb") as file:
            if version := response.headers["ETag"] or response.headers["Last-Modified"]:
                write_text(_version_file(part), version)
            total = start + int(response.headers["Content-Length"] or 0)
            with progress_bar(part.stem, total, "B", initial=start) as bar:
                while block := response.read1(2**20):
                    bar.update(file.write(block))
            if file.tell() < total:
                raise ConnectionError("the download was cut short")


def file_checksum(path: Path, algorithm: str) -> str:
    """Return a file's hexadecimal digest under an algorithm such as "md5" or "sha256"."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.new(algorithm, usedforsecurity=False)).hexdigest()


def has_checksum(path: Path, checksum: str) -> bool:
    """Return whether a file has a checksum such as "md5:0da8c0…". The digits may be only the first few."""
    algorithm, _, digits = checksum.partition(":")
    return file_checksum(path, algorithm).startswith(digits)


def unpack(archive: Path, wanted: str, folder: Path) -> list[Path]:
    """Extract the members whose file names match the pattern `wanted` into `folder`, and return their paths.

    Each member's CRC is verified. The archive's folders are ignored and its links become plain files, so it
    cannot write outside `folder`.
    """
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with ZipFile(archive) as contents:
            names = {PurePosixPath(name).name: name for name in contents.namelist()}
            members = {name: member for name, member in names.items() if re.fullmatch(wanted, name)}
            if not members:
                raise BadZipFile("it holds none of the files expected")
            with progress_bar(f"unpacking {archive.name}", len(members), "file", quiet_for=5) as bar:
                for name, member in members.items():
                    with contents.open(member) as source, (folder / name).open("wb") as target:
                        shutil.copyfileobj(source, target)
                    bar.update()
    except (BadZipFile, zlib.error, EOFError) as error:
        raise InputError(
            f"{archive} is not the archive expected, or is damaged ({error}). "
            "Delete it and run again, or put a complete copy in its place."
        ) from error
    return [folder / name for name in members]
