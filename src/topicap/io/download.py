"""Downloads that resume, and archives whose own paths decide nothing."""

import logging
import re
import shutil
import time
import zlib
from http import HTTPStatus
from http.client import HTTPException, HTTPResponse
from pathlib import Path, PurePosixPath
from urllib.error import HTTPError, URLError
from urllib.request import Request, urlopen
from zipfile import BadZipFile, ZipFile

from topicap.io.errors import InputError
from topicap.io.files import write_text
from topicap.io.progress import progress_bar

log = logging.getLogger(__name__)
TIMEOUT_SECONDS = 60
TRIES, PAUSE_SECONDS = 3, 2.0  # tries in a row that bring no byte


def unreachable(url: str) -> str | None:
    """Why `url` cannot be fetched, if it cannot."""
    try:
        urlopen(Request(url, headers={"Range": "bytes=0-0"}), timeout=15).close()
    except (OSError, HTTPException, ValueError) as error:
        return _cause(error)
    return None


def fetch(url: str, target: Path) -> None:
    """Download `url`, unless `target` is there. A broken transfer goes on from where it broke."""
    part = target.with_name(f"{target.name}.part")
    target.parent.mkdir(parents=True, exist_ok=True)
    most, fruitless = 0, 0
    while not target.exists():
        try:
            _transfer(url, part)
            part.replace(target)
            _stamp_of(part).unlink(missing_ok=True)
        except (URLError, ConnectionError, TimeoutError, HTTPException, ValueError) as error:
            size = part.stat().st_size if part.exists() else 0
            most, fruitless = (size, 0) if size > most else (most, fruitless + 1)
            if fruitless == TRIES or (isinstance(error, HTTPError) and error.code < 500):
                raise InputError(
                    f"{url} could not be downloaded ({_cause(error)}). Run again to go on, "
                    f"or fetch it some other way and save it as {target}."
                ) from error
            log.warning(f"{url}: {_cause(error)}. Trying again.")
            time.sleep(PAUSE_SECONDS)


def _cause(error: Exception) -> str:
    return str(error if isinstance(error, HTTPError) else getattr(error, "reason", error))


def _stamp_of(part: Path) -> Path:
    """It names the edition of the file that `part` begins, so that two editions are never joined."""
    return part.with_name(f"{part.name}.stamp")


def _open(url: str, part: Path) -> HTTPResponse:
    if part.exists() and _stamp_of(part).exists():
        rest = {"Range": f"bytes={part.stat().st_size}-", "If-Range": _stamp_of(part).read_text()}
        try:
            return urlopen(Request(url, headers=rest), timeout=TIMEOUT_SECONDS)
        except HTTPError as error:
            if error.code != HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                raise
    return urlopen(url, timeout=TIMEOUT_SECONDS)


def _transfer(url: str, part: Path) -> None:
    with _open(url, part) as response:
        start = part.stat().st_size if response.status == HTTPStatus.PARTIAL_CONTENT else 0
        with part.open("ab" if start else "wb") as file:
            if stamp := response.headers["ETag"] or response.headers["Last-Modified"]:
                write_text(_stamp_of(part), stamp)
            total = start + int(response.headers["Content-Length"] or 0)
            with progress_bar(part.stem, total, "B", initial=start) as bar:
                while block := response.read1(2**20):
                    bar.update(file.write(block))
            if file.tell() < total:
                raise ConnectionError("the download was cut short")


def unpack(archive: Path, wanted: str, folder: Path) -> list[Path]:
    """Copy the members whose bare names match `wanted` into `folder`, checking each one's checksum.

    No path in the archive is used, and a link in it becomes a plain file.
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
            "Delete it and run again, or put a whole copy in its place."
        ) from error
    return [folder / name for name in members]
