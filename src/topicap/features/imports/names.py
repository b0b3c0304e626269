"""Which of a dataset's images a file of features means by a name."""

from collections import defaultdict
from collections.abc import Iterable

from topicap.data.names import image_key
from topicap.data.stored import Identity
from topicap.io.errors import InputError, some_of


class Names:
    """`rule` is `name` (COCO's id, or the file's name), `imgid` (Karpathy's), or `auto` for either."""

    def __init__(self, images: Iterable[Identity], rule: str) -> None:
        self._ids: dict[str, set[str]] = defaultdict(set)
        for image in images:
            names = [] if rule == "imgid" else [image_key(str(image.id)), image_key(image.file)]
            if image.imgid is not None and (
                rule == "imgid" or (rule == "auto" and isinstance(image.id, str))
            ):
                names.append(str(image.imgid))
            for name in names:
                self._ids[name].add(str(image.id))

    def find(self, name: str, place: str) -> str | None:
        ids = sorted(self._ids.get(image_key(name), ()))
        if len(ids) > 1:
            raise InputError(
                f"{place}: {name} could be any of the images {some_of(ids)}. If it is a file's name to one "
                "and Karpathy's imgid to another, set `ids` of these features to name or imgid."
            )
        return ids[0] if ids else None
