"""One image of a file of region features."""

from collections.abc import Callable
from typing import NamedTuple

from topicap.features.store import Features


class Record(NamedTuple):
    name: str  # what the file calls the image
    place: str  # the file, and where in it
    read: Callable[[], Features]  # good until the next record; a ValueError says what is wrong with it
