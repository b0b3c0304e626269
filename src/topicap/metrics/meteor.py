"""METEOR 1.5 (Denkowski and Lavie, 2014), from pycocoevalcap's jar and with pycocoevalcap's options."""

import gzip
import tempfile
from collections.abc import Iterator
from itertools import chain, compress
from pathlib import Path

from topicap.io.progress import progress_bar
from topicap.metrics import java
from topicap.metrics.metric import Metric, Result

HEAP_MB = 2048


class Meteor(Metric):
    name, scale, tokenized = "meteor", 100.0, True

    def score(self, captions: list[str], references: list[list[str]]) -> list[float]:
        return _run_meteor(captions, references)[:-1]

    def evaluate(self, captions: list[str], references: list[list[str]]) -> Result:
        """Return the corpus score, which comes from the summed match counts and is not a mean over images."""
        return Result({self.name: _run_meteor(captions, references)[-1]})


def _run_meteor(captions: list[str], references: list[list[str]]) -> list[float]:
    """Return the score of each caption, followed by the score of the corpus."""
    jar = [java.bundled("meteor/meteor-1.5.jar")]
    images = [
        [text.replace("|||", "") for text in (*texts, caption)]  # ||| separates the fields of a request
        for caption, texts in zip(captions, references, strict=True)
    ]
    distinct = list(dict.fromkeys(chain.from_iterable(images)))
    normalized = java.run(jar, "edu.cmu.meteor.util.Normalizer", "en", "true", lines=distinct)
    words = set(" ".join(normalized).lower().encode().split())

    with tempfile.TemporaryDirectory() as scratch, progress_bar("METEOR", 3, "step", quiet_for=5) as bar:
        table = Path(scratch, "paraphrases.gz")
        table.write_bytes(gzip.compress(b"".join(_paraphrases(words)), compresslevel=1))
        bar.update()
        scorer = (f"-Xmx{HEAP_MB}m", "Meteor", "-", "-", "-stdio", "-l", "en", "-norm", "-a", str(table))
        counts = java.transform(jar, *scorer, lines=[" ||| ".join(["SCORE", *image]) for image in images])
        bar.update()
        scores = java.run(jar, *scorer, lines=[" ||| ".join(["EVAL", *counts])])
        bar.update()
    try:
        return [float(scores[index]) for index in range(len(images) + 1)]
    except (IndexError, ValueError) as error:
        raise java.JavaError("Java printed no score") from error


def _paraphrases(words: set[bytes]) -> Iterator[bytes]:
    """Yield the entries of METEOR's paraphrase table that use only `words`.

    No other entry can match, and loading all five million would take most of METEOR's time. An entry is
    three lines: a probability, a phrase and its paraphrase.
    """
    with gzip.open(java.bundled("meteor/data/paraphrase-en.gz")) as table:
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
