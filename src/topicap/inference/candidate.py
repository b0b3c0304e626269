"""A caption, with how sure its model is of it."""

from typing import NamedTuple


class Candidate(NamedTuple):
    caption: str
    probability: float  # of the whole caption, under the model
    confidence: float  # the geometric mean of its tokens' probabilities, which does not fall with its length
