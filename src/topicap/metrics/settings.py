"""The settings of scoring, and the types of the config keys that name metrics."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from topicap.io.errors import one_of
from topicap.io.settings import Distinct, Number, Section
from topicap.runtime.user_code import is_class_name

COCO_METRICS = ("bleu", "meteor", "rouge_l", "cider", "spice")  # the metrics that the papers report
BUILT_IN_METRICS = (*COCO_METRICS, "siglip_score")
JAVA_METRICS = ("meteor", "spice")


def _check_metric_name(name: str) -> str:
    if is_class_name(name):
        return name
    try:
        return one_of(BUILT_IN_METRICS)(name)
    except ValueError as error:
        raise ValueError(f"{error}. Name a metric of your own as module:Class") from None


def _default_reward(weights: Any) -> Any:
    """Return CIDEr alone for null. The default config says null, so a user's weights are not merged."""
    return {"cider": 1.0} if weights is None else weights


def _check_reward(weights: dict[str, float]) -> dict[str, float]:
    """Return the non-zero weights in alphabetical order, so that equal rewards have equal hashes."""
    weights = {name: weight for name, weight in sorted(weights.items()) if weight}
    if not weights:
        raise ValueError("should give at least one metric a weight other than 0")
    for name in weights:
        if name in JAVA_METRICS:
            raise ValueError(f"cannot include {name}, which would start Java for seconds at every step")
        if name == "siglip_score":
            raise ValueError(f"cannot include {name}, because training reads stored features and no images")
    return weights


MetricName = Annotated[str, AfterValidator(_check_metric_name)]
RewardWeights = Annotated[
    dict[MetricName, Annotated[float, Number]],
    BeforeValidator(_default_reward),
    AfterValidator(_check_reward),
]


class EvaluationSettings(Section):
    metrics: Annotated[tuple[MetricName, ...], Distinct]
    # Either a folder with the CoreNLP jars for SPICE, or the address of another copy of Stanford's archive.
    corenlp: Annotated[str, Field(min_length=1)] | None = None

    @property
    def corenlp_url(self) -> str | None:
        """The address in `corenlp`, or None if it is unset or names a folder."""
        return self.corenlp if self.corenlp and self.corenlp.startswith(("http://", "https://")) else None

    @property
    def corenlp_folder(self) -> Path | None:
        """The folder in `corenlp`, or None if it is unset or gives an address."""
        return Path(self.corenlp).expanduser() if self.corenlp and not self.corenlp_url else None
