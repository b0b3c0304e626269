"""The settings of scoring."""

from typing import Annotated

from pydantic import AfterValidator

from topicap.io.hints import one_of
from topicap.io.settings import Distinct, Section
from topicap.metrics.tools import METRICS

JAVA_HEAP_MB = {"meteor": 2048, "spice": 8192}


class EvaluationSettings(Section):
    metrics: Annotated[tuple[Annotated[str, AfterValidator(one_of(METRICS))], ...], Distinct]
