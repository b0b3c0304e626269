"""Fetching the two CoreNLP jars that SPICE needs and pycocoevalcap does not ship."""

import shutil
import tempfile
import zlib
from http.client import HTTPException
from pathlib import Path, PurePosixPath
from typing import IO
from urllib.request import urlopen
from zipfile import BadZipFile, ZipFile

from tqdm import tqdm

from topicap.errors import InputError
from topicap.files import atomic
from topicap.metrics.tools import CORENLP_JARS

URL = "https://nlp.stanford.edu/software/stanford-corenlp-full-2015-12-09.zip"


def download(folder: Path, url: str = URL) -> None:
    """Put CoreNLP 3.6.0's jars into `folder`, unless they are there already."""
    if all((folder / jar).is_file() for jar in CORENLP_JARS):
        return
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder) as archive:
            _fetch(url, archive)
            _unpack(archive, folder)
    except (OSError, HTTPException, BadZipFile, zlib.error) as error:
        raise InputError(
            f"CoreNLP could not be fetched from {url}: {error}. Download that archive some other way, "
            f"and put its {' and '.join(CORENLP_JARS)} into {folder}."
        ) from error


def _fetch(url: str, archive: IO[bytes]) -> None:
    with urlopen(url, timeout=60) as response:
        with tqdm.wrapattr(response, "read", total=response.length, desc="CoreNLP", disable=None) as source:
            shutil.copyfileobj(source, archive)
        if response.length:  # the bytes that the server still owes
            raise OSError("the download was cut short")


def _unpack(archive: IO[bytes], folder: Path) -> None:
    """Copy the jars out under our own names, so that no path in the archive decides where anything goes."""
    with ZipFile(archive) as contents:
        members = {PurePosixPath(name).name: name for name in contents.namelist()}
        if missing := [jar for jar in CORENLP_JARS if jar not in members]:
            raise BadZipFile(f"the archive holds no {missing[0]}")
        for jar in CORENLP_JARS:
            with (
                contents.open(members[jar]) as source,
                atomic(folder / jar) as scratch,
                scratch.open("wb") as target,
            ):
                shutil.copyfileobj(source, target)
