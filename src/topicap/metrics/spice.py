"""SPICE, from pycocoevalcap's jar. Its wrapper is never constructed, since that starts a download."""

import json
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from topicap.metrics import java
from topicap.metrics.tools import CORENLP_JARS, bundled, find_corenlp


def spice(candidates: Sequence[str], references: Sequence[Sequence[str]], corenlp: Path | None) -> float:
    """The mean F-score of tokenised captions, from 0 to 1, to the three decimals that SPICE prints.

    Two of pycocoevalcap's options are left out. `-cache` needs `--add-opens` from Java 16 on, and a native
    library that is built for x86 only. `-out` needs the JavaScript engine that Java 15 removed.
    """
    folder = find_corenlp(corenlp)
    if folder is None:
        raise java.JavaError("CoreNLP's jars are missing")
    classpath = [*(folder / jar for jar in CORENLP_JARS), bundled("spice/spice-1.0.jar")]
    images = [
        {"image_id": number, "test": candidate, "refs": list(truths)}
        for number, (candidate, truths) in enumerate(zip(candidates, references, strict=True))
    ]
    with tempfile.TemporaryDirectory() as scratch:
        request = Path(scratch, "captions.json")
        request.write_text(json.dumps(images), encoding="ascii")
        summary = java.run(classpath, java.heap("spice"), "edu.anu.spice.SpiceScorer", request)
    if found := re.search(r"f-score:\s+(\d\.\d+)", "\n".join(summary)):
        return float(found[1])
    raise java.JavaError("Java printed no score")
