"""Fetching the two CoreNLP jars that SPICE needs and pycocoevalcap does not ship."""

import re
import shutil
from pathlib import Path

from topicap.io.download import fetch, unpack
from topicap.io.errors import InputError
from topicap.metrics.tools import CORENLP_JARS

URL = "https://nlp.stanford.edu/software/stanford-corenlp-full-2015-12-09.zip"


def download(folder: Path, url: str = URL) -> None:
    """Put CoreNLP 3.6.0's jars into `folder`, unless they are there already."""
    if all((folder / jar).is_file() for jar in CORENLP_JARS):
        return
    scratch = folder.with_name(f"{folder.name}-download")  # Snakemake empties `folder` when the job fails
    archive = scratch / "corenlp.zip"
    fetch(url, archive)
    jars = unpack(archive, "|".join(map(re.escape, CORENLP_JARS)), scratch)
    if len(jars) < len(CORENLP_JARS):
        raise InputError(f"{archive} should hold {' and '.join(CORENLP_JARS)}. Delete it and run again.")
    folder.mkdir(exist_ok=True)
    for jar in jars:
        jar.replace(folder / jar.name)
    shutil.rmtree(scratch)
