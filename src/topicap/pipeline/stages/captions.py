"""Captioning the test split."""

from topicap.features.store import FeatureStore
from topicap.inference.captioner import Captioner
from topicap.io.files import read_csv, write_json
from topicap.io.records import write_record
from topicap.pipeline.job import Job
from topicap.pipeline.stages.shared import examples_with_features, hardware, skipped_keys
from topicap.training.loop import CURVE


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
    start, *later = read_csv(job.inputs["captioner"] / CURVE)
    no_gain = start["epoch"] == "0" and all(
        float(row["val_cider"]) < float(start["val_cider"]) for row in later
    )
    write_record(job.folder, "summary", unreadable_images=len(skipped_keys(store)), kept_start=no_gain)
