"""The settings of a dataset."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from topicap.io.settings import Count, Location, Natural, Section, Share


class Scenes(Section):
    train: Count
    val: Count
    test: Count


class DatasetSettings(Section):
    path: Location | None
    splits: Location | None
    seed: Natural
    val_share: Annotated[Share, Field(gt=0)]
    test_share: Annotated[Share, Field(gt=0)]
    skip_bad_images: bool
    scenes: Scenes
    download: bool = False
    mirror: Annotated[str, Field(pattern=r"^https?://.")] | None = None

    @model_validator(mode="after")
    def _leaves_training_images(self) -> Self:
        if self.val_share + self.test_share >= 1:
            raise ValueError("val_share and test_share leave no images to train on")
        return self
