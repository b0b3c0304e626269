"""A caption with its probability. This has its own file so that the journal can use it without torch."""

from typing import NamedTuple

from topicap.text.endings import Flaw


class Candidate(NamedTuple):
    caption: str
    probability: float  # of the whole caption, under the model
    confidence: float  # the geometric mean of the tokens' probabilities, which does not fall with length
    flaw: Flaw = (
        ""  # "loop" or "cut" if the model repeated itself or did not finish; `confidence` is then low
    )
