"""METEOR 1.5, from pycocoevalcap's jar and with its options."""

import gzip
import tempfile
from collections.abc import Iterator, Sequence
from itertools import chain, compress
from pathlib import Path

from topicap.metrics import java
from topicap.metrics.tools import bundled


def meteor(candidates: Sequence[str], references: Sequence[Sequence[str]]) -> float:
    """The corpus score of tokenised captions, from 0 to 1."""
    jar = [bundled("meteor/meteor-1.5.jar")]
    images = [
        [caption.replace("|||", "") for caption in (*truths, candidate)]  # ||| parts the fields of a request
        for candidate, truths in zip(candidates, references, strict=True)
    ]
    captions = list(dict.fromkeys(chain.from_iterable(images)))
    normalized = java.run(jar, "edu.cmu.meteor.util.Normalizer", "en", "true", lines=captions)
    words = set(" ".join(normalized).lower().encode().split())

    with tempfile.TemporaryDirectory() as scratch:
        table = Path(scratch, "paraphrases.gz")
        table.write_bytes(gzip.compress(b"".join(_paraphrases(words)), compresslevel=1))
        scorer = (java.heap("meteor"), "Meteor", "-", "-", "-stdio", "-l", "en", "-norm", "-a", str(table))
        counts = java.transform(jar, *scorer, lines=[" ||| ".join(["SCORE", *image]) for image in images])
        scores = java.run(jar, *scorer, lines=[" ||| ".join(["EVAL", *counts])])
    try:
        return float(scores[len(images)])  # it follows the score of each image
    except (IndexError, ValueError) as error:
        raise java.JavaError("Java printed no score") from error


def _paraphrases(words: set[bytes]) -> Iterator[bytes]:
    """The entries of METEOR's paraphrase table that use only `words`.

    No other entry can match, and loading all five million is most of what METEOR does. An entry is three
    lines: a probability, a phrase and its paraphrase.
    """
    with gzip.open(bundled("meteor/data/paraphrase-en.gz")) as table:
        rest = b""
        while block := table.read(1 << 18):
            lines = (rest + block).split(b"\n")
            whole = (len(lines) - 1) // 3 * 3
            rest = b"\n".join(lines[whole:])
            phrases = lines[1:whole:3]
            usable = {phrase for phrase in set(phrases) if words.issuperset(phrase.split())}
            for start in compress(range(0, whole, 3), map(usable.__contains__, phrases)):
                if words.issuperset(lines[start + 2].split()):
                    yield b"%b\n%b\n%b\n" % tuple(lines[start : start + 3])
