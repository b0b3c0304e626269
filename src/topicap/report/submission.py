"""`results/submission/<row>.zip`, as COCO's evaluation server wants it."""

import logging
import re
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from topicap.io.files import atomic
from topicap.io.text import read_json

log = logging.getLogger(__name__)
IMAGES = {"val2014": 40_504, "test2014": 40_775}


def write_submission(path: Path, row: str, run: Path) -> None:
    """Two files at its top. Underscores divide their names, so the algorithm's name is letters and digits."""
    algorithm = re.sub(r"[^A-Za-z0-9]", "", row)
    with atomic(path) as scratch, ZipFile(scratch, "w", ZIP_DEFLATED) as archive:
        for name, expected in IMAGES.items():
            archive.write(run / f"{name}.json", f"captions_{name}_{algorithm}_results.json")
            if (found := len(read_json(run / f"{name}.json"))) != expected:
                log.warning(
                    f"{path} has {found:,} captions for {name}, and the server wants all {expected:,}."
                )
