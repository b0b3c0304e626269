"""What turns a photograph into features."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Generic, TypeVar

from PIL import Image

from topicap.data.images import open_image
from topicap.features.settings import FeatureSettings
from topicap.features.store import Features
from topicap.io.errors import InputError

Prepared = TypeVar("Prepared")


class Extractor(Generic[Prepared]):
    settings: FeatureSettings
    most_in_a_batch: int | None = None

    def prepare(self, image: Image.Image) -> Prepared:
        """It runs in other threads."""
        raise NotImplementedError

    def __call__(self, images: Sequence[Prepared]) -> list[Features]:
        raise NotImplementedError

    def describe(self) -> dict[str, Any]:
        """Whatever else than the backbone is needed to make the same features again."""
        raise NotImplementedError

    def try_to_read(self, source: Path | Image.Image) -> Prepared | InputError:
        """The error is returned, as one bad file should not stop the others."""
        try:
            return self.prepare(open_image(source))
        except InputError as error:
            return error

    def origin(self, identity: str) -> dict[str, Any]:
        return {"identity": identity, "backbone": self.settings.backbone, **self.describe()}
