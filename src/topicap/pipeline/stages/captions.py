"""Captioning the test split."""

from pathlib import Path

from topicap.features.store import FeatureStore
from topicap.inference.captions_file import FILE, write_captions
from topicap.io.files import read_csv
from topicap.io.records import write_record
from topicap.pipeline.config.rows import Row
from topicap.pipeline.plan import Plan
from topicap.pipeline.stage import CURVE, Input, Job, TorchStage
from topicap.pipeline.stages.captioner import add_captioner
from topicap.pipeline.stages.dataset import add_dataset
from topicap.pipeline.stages.features import add_features, identity_of, image_digest
from topicap.pipeline.stores import examples_with_features, skipped_keys
from topicap.runtime.user_code import PROJECT


class CaptionsStage(TorchStage):
    rule, version, files = "captions", 1, (FILE, "summary.json")
    evaluates = "captioner"

    beam: int
    captioner: Input[Path]
    dataset: Input[Path]
    features: Input[Path]

    def run(self, job: Job) -> None:
        from topicap.inference.captioner import Captioner
        from topicap.runtime.devices import computing_in, inference_precision

        captioner = Captioner.load(self.captioner / "model", device := self.set_up_device(job), PROJECT)
        images = examples_with_features(self.dataset, store := FeatureStore(self.features), "test")
        keys, batch = [image.key for image in images], self.compute.batch_images
        with computing_in(inference_precision(self.compute.precision, device), device):
            captions = captioner.caption_store(store, keys, self.beam, batch)
        write_captions(job.folder, dict(zip((image.id for image in images), captions, strict=True)))
        start, *later = read_csv(self.captioner / CURVE)
        no_gain = start["epoch"] == "0" and all(
            float(e["val_cider"]) < float(start["val_cider"]) for e in later
        )
        write_record(job.folder, "summary", unreadable_images=len(skipped_keys(store)), kept_start=no_gain)


def add_captions(plan: Plan, row: Row, seed: int) -> Path:
    captioner, features, beam = add_captioner(plan, row, seed), row.recipe.features, row.recipe.beam
    stage = CaptionsStage(
        beam=beam,
        captioner=captioner,
        dataset=add_dataset(plan),
        features=add_features(plan, features),
        compute=plan.settings.compute,
    )
    parts = {"dataset": image_digest(plan, features, "test"), "features": identity_of(plan, features)}
    return plan.add(stage, f"{plan.runs[captioner].name}-beam{beam}", parts)
