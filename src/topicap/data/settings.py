"""The settings of a dataset."""

import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from topicap.io.errors import one_of
from topicap.io.settings import Count, Location, NonNegativeInt, Section, Share

ARCHIVE_NAMES = ("caption_datasets.zip", "annotations_trainval2014.zip", "val2014.zip", "train2014.zip")
Mirror = str | dict[str, str]
Checksum = Annotated[str, Field(pattern=r"^(md5:[0-9a-f]{32}|sha256:[0-9a-f]{64})$")]


def _check_mirror(mirror: Any) -> Any:
    unknown = [name for name in mirror if name not in ARCHIVE_NAMES] if isinstance(mirror, dict) else []
    if unknown:
        raise ValueError(f"there is no archive {unknown[0]}. The archives are {', '.join(ARCHIVE_NAMES)}")
    for address in mirror.values() if isinstance(mirror, dict) else [mirror]:
        if not (isinstance(address, str) and re.match(r"https?://.", address)):
            raise ValueError("should be an http or https address, or one such address for each archive")
    return mirror


def _as_names(value: Any) -> Any:
    """Return one name or a list of names as a tuple of strings. YAML reads a column called 2 as a number."""
    return tuple(map(str, value)) if isinstance(value, list | tuple) else (str(value),)


def known_encoding(name: str) -> str:
    """Return the name if Python has such a text encoding, and raise `ValueError` otherwise."""
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise ValueError(
            "is not an encoding. Some are utf-8, cp1252, cp1254, mac-roman and gb18030"
        ) from None
    return name


class Scenes(Section):
    train: Count
    val: Count
    test: Count


class Limit(Section):
    """The maximum number of images in each split. None keeps all of them."""

    train: Count | None = None
    val: Count | None = None
    test: Count | None = None


class DatasetSettings(Section):
    path: Location | None
    splits: Location | None
    seed: NonNegativeInt
    val_share: Annotated[Share, Field(gt=0)]
    test_share: Annotated[Share, Field(gt=0)]
    skip_bad_images: bool
    scenes: Scenes
    download: bool = False
    mirror: Annotated[Mirror, BeforeValidator(_check_mirror)] | None = None
    checksums: dict[Annotated[str, AfterValidator(one_of(ARCHIVE_NAMES))], Checksum] | None = None
    image_column: Annotated[str, Field(coerce_numbers_to_str=True)] | None = None
    caption_column: Annotated[tuple[str, ...], BeforeValidator(_as_names)] | None = None
    group_column: Annotated[str, Field(coerce_numbers_to_str=True)] | None = None
    context_columns: Annotated[tuple[str, ...], BeforeValidator(_as_names)] | None = None
    near_copies: bool = True
    limit: Limit | None = None
    keep_in_training: Annotated[tuple[Location, ...], BeforeValidator(_as_names)] | None = None
    encoding: Annotated[str, Field(coerce_numbers_to_str=True), AfterValidator(known_encoding)] | None = None

    @model_validator(mode="after")
    def _leaves_training_images(self) -> Self:
        if self.val_share + self.test_share >= 1:
            raise ValueError("val_share and test_share leave no images to train on")
        if self.keep_in_training and not self.path:
            raise ValueError("keep_in_training needs a path. For other generated scenes, change the seed")
        return self

    @property
    def reading(self) -> dict[str, Any]:
        """Return the settings that decide what is read, as keyword arguments for `read_dataset`."""
        keys = ["image_column", "caption_column", "encoding", "splits", "seed", "val_share", "test_share"]
        keys += ["group_column", "context_columns", "near_copies", "keep_in_training"]
        return {key: getattr(self, key) for key in keys}
