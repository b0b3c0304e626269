"""Scoring a set of captions with the chosen metrics, as the tables and `topicap score` report them."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pycocoevalcap.bleu import bleu
from pycocoevalcap.rouge import rouge

from topicap.io.errors import InputError
from topicap.metrics.cider import CiderD
from topicap.metrics.java import JavaError, has_java
from topicap.metrics.meteor import Meteor
from topicap.metrics.metric import Metric, Result, import_metric
from topicap.metrics.settings import COCO_METRICS, JAVA_METRICS
from topicap.metrics.siglip import SiglipScore
from topicap.metrics.spice import Spice, find_corenlp
from topicap.metrics.words import Tokenized, tokenize_for_scoring
from topicap.runtime.user_code import is_class_name, user_errors
from topicap.text.words import Language

# Every table has these columns. Any other metric adds a column after them.
COLUMNS = ("bleu1", "bleu2", "bleu3", "bleu4", "meteor", "rouge_l", "cider", "spice")
# A user's metric cannot take the heading of another column of the table or of `topicap score`.
RESERVED_NAMES = frozenset(
    {*COLUMNS, "cider_low", "cider_high", "cider_sd", "val_cider", "published_cider", "best_epoch", "images"}
    | {"paper", "model", "training", "dataset", "features", "seeds", "words", "beam", "notes", "run"}
)


class Bleu(Metric):
    """BLEU-1 to BLEU-4 (Papineni et al., 2002)."""

    name, scale, tokenized = "bleu", 100.0, True

    def score(self, captions: list[str], references: list[list[str]]) -> list[float]:
        """Return the BLEU-4 of each caption on its own."""
        return self._compute(captions, references)[1][3]

    def evaluate(self, captions: list[str], references: list[list[str]]) -> Result:
        """Return the corpus scores, which come from summed n-gram counts and are not means over images."""
        return Result(dict(zip(COLUMNS[:4], self._compute(captions, references)[0], strict=True)))

    def _compute(
        self, captions: list[str], references: list[list[str]]
    ) -> tuple[list[float], list[list[float]]]:
        candidates = {index: [caption] for index, caption in enumerate(captions)}
        return bleu.Bleu(4).compute_score(dict(enumerate(references)), candidates, verbose=0)


class RougeL(Metric):
    """ROUGE-L (Lin, 2004): an F-score of the longest common subsequence."""

    name, scale, tokenized = "rouge_l", 100.0, True

    def score(self, captions: list[str], references: list[list[str]]) -> list[float]:
        pairs = zip(captions, references, strict=True)
        return [rouge.Rouge().calc_score([caption], texts) for caption, texts in pairs]


class Cider(Metric):
    """CIDEr-D (Vedantam et al., 2015), with document frequencies from the references that it is given."""

    name, scale, tokenized = "cider", 100.0, True

    def score(self, captions: list[str], references: list[list[str]]) -> list[float]:
        index = CiderD([[text.split() for text in texts] for texts in references])
        return index.score([caption.split() for caption in captions], range(len(captions))).tolist()


BUILT_IN: dict[str, type[Metric]] = {
    metric.name: metric for metric in (Bleu, Meteor, RougeL, Cider, Spice, SiglipScore)
}


def metric_class(name: str) -> type[Metric]:
    """Return the built-in metric of this name, or the user's class if the name is `module:Class`."""
    if is_class_name(name):
        return import_metric(name)
    if name not in BUILT_IN:
        raise InputError(
            f"There is no metric {name!r}. Choose from {', '.join(BUILT_IN)}, "
            "or name a metric of your own as module:Class."
        )
    return BUILT_IN[name]


def metric_classes(names: Iterable[str]) -> dict[str, type[Metric]]:
    """Return the class of each named metric, after checking that each will get a column of its own."""
    classes = {name: metric_class(name) for name in names}
    taken = {*RESERVED_NAMES, *BUILT_IN}
    for name in filter(is_class_name, classes):
        column = classes[name].name
        if column in taken:
            raise InputError(f"{name} has the name {column!r}, which another column has. Change its `name`.")
        taken.add(column)
    return classes


def unavailable(metrics: Collection[str], corenlp: Path | None = None) -> dict[str, str]:
    """Return the metrics that this machine cannot compute, each with the reason and what to do about it."""
    with_java = [name for name in JAVA_METRICS if name in metrics]
    if with_java and not has_java():
        return {name: f"{name.upper()} needs Java (install a Java runtime)" for name in with_java}
    if "spice" in metrics and not find_corenlp(corenlp):
        return {"spice": "SPICE needs CoreNLP (run `snakemake --cores 1 corenlp`)"}
    return {}


@dataclass
class Scores:
    """The scores of one system on the scale of the tables, which is times 100 for the built-in metrics."""

    # The value of each column, including all of COLUMNS. It is None if it was not computed.
    values: dict[str, float | None] = field(default_factory=lambda: dict.fromkeys(COLUMNS))
    # Each image's score, for the columns whose value is the mean over images.
    per_image: dict[str, list[float]] = field(default_factory=dict)
    # Each image's CIDEr, even if `cider` was not asked for, because the report sorts its gallery by it.
    cider_per_image: list[float] = field(default_factory=list)
    lower_is_better: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # each is short enough for a table's cell
    failed: list[str] = field(default_factory=list)  # the metrics whose Java program started and then failed

    def add(self, metric: Metric, result: Result) -> None:
        """Record one metric's result."""
        self.values |= {column: metric.scale * float(value) for column, value in result.columns.items()}
        if result.per_image is not None:
            self.per_image[metric.name] = [metric.scale * score for score in result.per_image]
        if not metric.higher_is_better:
            self.lower_is_better.append(metric.name)
        self.notes += metric.notes()


def score_captions(
    candidates: Sequence[str],
    references: Sequence[Sequence[str]],
    metrics: Collection[str] = COCO_METRICS,
    corenlp: Path | None = None,
    *,
    images: Sequence[Path] = (),
    threads: int = 1,
    language: Language | None = None,
) -> Scores:
    """Return the scores of one caption for each image. `images` are the files, for metrics that read them.

    A metric that cannot be computed has the value None, and a note says why.
    """
    classes = metric_classes(metrics)
    has_references = all(references)
    if not candidates or len(candidates) != len(references):
        raise ValueError("scoring needs at least one image, and a candidate and references for each")
    if not has_references and any(cls.needs_references for cls in classes.values()):
        raise ValueError("these metrics need at least one reference for each image")

    scores = Scores()
    raw = tokens = Tokenized(list(candidates), [list(texts) for texts in references], notes=[])
    if has_references or any(cls.tokenized for cls in classes.values()):
        tokens = tokenize_for_scoring(candidates, references, language)
    if has_references:
        scores.cider_per_image = [100 * score for score in Cider().score(tokens.captions, tokens.references)]

    left_out = unavailable(metrics, corenlp) | _undefined(classes, tokens, images)
    scores.notes += [*tokens.notes, *left_out.values()]
    for name, cls in classes.items():
        if name not in COCO_METRICS:
            scores.values[cls.name] = None
        if name in left_out:
            continue
        text = tokens if cls.tokenized else raw
        try:
            with user_errors():
                metric = Spice(corenlp) if cls is Spice else cls()
                metric.images, metric.threads = images, threads
                scores.add(metric, metric.evaluate(text.captions, text.references))
        except JavaError as error:
            scores.failed.append(name)
            scores.notes.append(f"{name.upper()} failed ({error})")
    return scores


def _undefined(classes: dict[str, type[Metric]], tokens: Tokenized, images: Sequence[Path]) -> dict[str, str]:
    """Return the metrics that have no value for this input, each with the reason."""
    reasons = {}
    if "cider" in classes and len(tokens.captions) == 1:
        reasons["cider"] = "CIDEr of a single image is undefined"
    elif "cider" in classes and not any(map(any, tokens.references)):
        reasons["cider"] = "CIDEr is undefined when the references hold no words"
    for name, cls in classes.items():
        if cls.needs_images and len(images) != len(tokens.captions):
            reasons[name] = f"{cls.name} needs the image files"
    return reasons
