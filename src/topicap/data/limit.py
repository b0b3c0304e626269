"""`dataset.limit`: keep only a few images of each split, for a quick trial of a whole config."""

from dataclasses import replace

from topicap.data.dataset import SPLITS, Dataset, Split
from topicap.data.fingerprint import Fingerprint
from topicap.data.settings import DatasetSettings
from topicap.io.digests import digest


def limit_dataset(dataset: Dataset, settings: DatasetSettings) -> Dataset:
    """Return the dataset with at most `settings.limit` captioned images in each split.

    The images are drawn at random by their ids and the seed, so the draw does not depend on which files are
    present, and a larger limit keeps the images of a smaller one.
    """
    if not settings.limit:
        return dataset
    kept = set()
    for split in SPLITS:
        ids = [i.id for i in (*dataset.images, *dataset.missing) if i.split == split and i.captions]
        ids.sort(key=lambda image_id: digest([settings.seed, image_id]))
        kept.update(ids[: getattr(settings.limit, split)])
    return replace(
        dataset,
        images=tuple(image for image in dataset.images if image.id in kept),
        missing=tuple(image for image in dataset.missing if image.id in kept),
    )


def limit_fingerprint(whole: Fingerprint, settings: DatasetSettings) -> Fingerprint:
    """Return the fingerprint of the limited dataset, given that of the whole one.

    It is derived without reading anything, so a trial can be planned before COCO has been downloaded.
    """
    limits = settings.limit.model_dump(exclude_none=True) if settings.limit else {}
    limits = {split: limit for split, limit in limits.items() if limit < whole.counts.get(split, 0)}
    if not limits:
        return whole

    def limited(digests: dict[Split, str]) -> dict[Split, str]:
        # The draw depends on the split's ids, so they are part of every digest.
        return {
            split: digest([own, whole.ids[split], limits[split], settings.seed]) if split in limits else own
            for split, own in digests.items()
        }

    ids = limited(whole.ids)
    return replace(
        whole,
        pictures=digest([whole.pictures, whole.files, ids]),
        files=digest([whole.files, ids]),
        images=limited(whole.images),
        captions=limited(whole.captions),
        ids=ids,
        counts=whole.counts | limits,
        is_limited=True,
    )
