"""The reported figures: pycocoevalcap's metrics, of raw captions against raw references."""

import unicodedata
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path

from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

from topicap.metrics import java
from topicap.metrics.cider import CiderD
from topicap.metrics.meteor import meteor
from topicap.metrics.spice import spice
from topicap.metrics.tools import METRICS, has_java, unavailable
from topicap.metrics.words import scored_words
from topicap.text.tokens import Writing
from topicap.text.unspaced import is_unspaced

SEGMENTED = "text without spaces is split into words by ICU's dictionaries"
COLUMNS = ("bleu1", "bleu2", "bleu3", "bleu4", "meteor", "rouge_l", "cider", "spice")


@dataclass(frozen=True)
class Scores:
    """Scores times 100, as the papers print them."""

    values: dict[str, float | None]  # each of COLUMNS; None where it was not computed
    cider_per_image: list[float]
    notes: list[str]  # short enough for a table's cell
    failed: list[str]  # the metrics whose jar was started and gave no score


def score_captions(
    candidates: Sequence[str],
    references: Sequence[Sequence[str]],
    metrics: Collection[str] = METRICS,
    corenlp: Path | None = None,
) -> Scores:
    """Score one caption an image. A metric that cannot be computed is None, and a note says why."""
    if not candidates or len(candidates) != len(references) or not all(references):
        raise ValueError("scoring needs at least one image, and a candidate and a reference for each")
    left_out = unavailable(metrics, corenlp)
    guesses, truths, notes = _tokenize(candidates, references)
    if "cider" in metrics and len(guesses) == 1:
        left_out["cider"] = "CIDEr of a single image is undefined"
    elif "cider" in metrics and not any(chain.from_iterable(truths)):
        left_out["cider"] = "CIDEr is undefined when the references hold no words"
    notes += left_out.values()
    wanted = set(metrics) - set(left_out)

    found: dict[str, float] = {}
    failed = []
    corpus = dict(enumerate(truths)), {image: [guess] for image, guess in enumerate(guesses)}
    if "bleu" in wanted:
        found.update(zip(COLUMNS[:4], Bleu(4).compute_score(*corpus, verbose=0)[0], strict=True))
    for name, scorer in (("rouge_l", Rouge()), ("cider", Cider())):
        if name in wanted:
            found[name], _ = scorer.compute_score(*corpus)
    jars: dict[str, Callable[..., float]] = {"meteor": meteor, "spice": partial(spice, corenlp=corenlp)}
    for name, jar in jars.items():
        if name in wanted:
            try:
                found[name] = jar(guesses, truths)
            except java.JavaError as error:
                failed.append(name)
                notes.append(f"{name.upper()} failed ({error})")

    cider = CiderD([[caption.split() for caption in image] for image in truths])
    per_image = cider.score([guess.split() for guess in guesses], range(len(guesses)))
    values = {column: 100 * float(found[column]) if column in found else None for column in COLUMNS}
    return Scores(values, (100 * per_image).tolist(), notes, failed)


def _tokenize(
    candidates: Sequence[str], references: Sequence[Sequence[str]]
) -> tuple[list[str], list[list[str]], list[str]]:
    """Both sides as tokens joined by spaces, and a note on each departure from Stanford's tokenizer."""
    captions = [unicodedata.normalize("NFC", caption) for caption in chain(*references, candidates)]
    notes = []
    if (writing := Writing.of(captions[: -len(candidates)])).turkish:
        captions = list(map(writing.lower, captions))
        notes.append("lower-cased as Turkish")
    try:
        lines = java.tokenize(captions)
    except java.JavaError as error:
        lines = [" ".join(scored_words(caption, writing)) for caption in captions]
        notes.append(f"Java-free tokenizer ({error if has_java() else 'no Java'})")
    if unspaced := [at for at, caption in enumerate(captions) if is_unspaced(caption)]:
        notes.append(SEGMENTED)
    for at in unspaced:  # Stanford's tokenizer would leave such a sentence whole
        lines[at] = " ".join(scored_words(captions[at], writing))
    rest = iter(lines)
    truths = [list(islice(rest, len(image))) for image in references]
    return list(rest), truths, notes
