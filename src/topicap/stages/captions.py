"""Captioning the test split."""

from topicap.captioner import Captioner
from topicap.features.store import FeatureStore
from topicap.files import write_json
from topicap.runs.job import Job
from topicap.stages.shared import examples_with_features, hardware, skipped_keys

FORMAT = 1


def decode(job: Job) -> None:
    compute, device, _ = hardware(job)
    store = FeatureStore(job.inputs["features"])
    images = examples_with_features(job, store, "test")
    captioner = Captioner.load(job.inputs["captioner"] / "model", device)
    captions = captioner.caption_store(
        store, [i.key for i in images], job.settings["beam"], compute.batch_images
    )
    results = [{"image_id": image.id, "caption": text} for image, text in zip(images, captions, strict=True)]
    write_json(job.folder / "test_captions.json", results)
    write_json(job.folder / "summary.json", {"format": FORMAT, "unreadable_images": len(skipped_keys(store))})
