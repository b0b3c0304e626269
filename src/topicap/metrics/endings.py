"""Captions that stop mid-phrase, as those of a model that has learned to game its reward do."""

_DANGLING = (
    "a an the and or of with in on at to for from by into onto upon near while as is are his its their"
)
DANGLING = frozenset(_DANGLING.split())


def ends_badly(caption: str) -> bool:
    return caption.rpartition(" ")[2] in DANGLING
