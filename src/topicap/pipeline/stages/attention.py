"""Computing the attention maps of a row's test captions, which the HTML report shows."""

import json
from pathlib import Path

import pyarrow as pa

from topicap.features.join import open_split
from topicap.inference.captions_file import read_captions
from topicap.io.files import RECORD_FORMAT
from topicap.io.parquet import write_parquet
from topicap.io.progress import progress_bar
from topicap.pipeline.plan import Plan
from topicap.pipeline.stage import Input, Job, TorchStage
from topicap.pipeline.stages.captions import CaptionsStage, add_captions
from topicap.runtime.user_code import PROJECT
from topicap.settings.rows import Row

FILE = "attention.parquet"


class AttentionStage(TorchStage):
    """Feeds each test caption back to the model that wrote it, and stores the attention of each word.

    The file has a record for each image: its `id`, the caption's `words`, the flattened `weights`
    [words, regions] and, if the features have them, the flattened `boxes` [regions, 4] in pixels. The file of
    a model without attention has no records.
    """

    rule, version, files = "attention", 1, (FILE,)
    evaluates = "captions"
    cost = "attention"
    shares_gpu = True
    in_report = False

    captions: Input[Path]
    captioner: Input[Path]
    dataset: Input[Path]
    features: Input[Path]
    more_features: Input[tuple[Path, ...]] = ()  # the further feature stores of an ensemble

    def run(self, job: Job) -> None:
        from topicap.inference.captioner import Captioner

        store, images = open_split(self.dataset, [self.features, *self.more_features], "test")
        captioner = Captioner.load(self.captioner / "model", self.set_up_device(job), PROJECT)
        captions, batch_size = read_captions(self.captions), self.compute.batch_images
        records = []
        with progress_bar("attention maps", len(images), "image", quiet_for=10) as bar:
            for start in range(0, len(images), batch_size):
                batch = images[start : start + batch_size]
                features = store.take([image.key for image in batch])
                maps = captioner.attention(features, [captions[image.id] for image in batch])
                if maps is None:
                    break
                for image, own_features, weights in zip(batch, features, maps, strict=True):
                    boxes = own_features.boxes
                    records.append(
                        {
                            "id": image.id,
                            "words": captioner.tokenizer.words_of(captions[image.id]),
                            "weights": weights.float().cpu().numpy().flatten(),
                            "boxes": None if boxes is None else boxes.astype("float32").flatten(),
                        }
                    )
                bar.update(len(batch))
        schema = pa.schema(
            {
                "id": pa.scalar(images[0].id).type,
                "words": pa.list_(pa.string()),
                "weights": pa.list_(pa.float32()),
                "boxes": pa.list_(pa.float32()),
            }
        )
        table = pa.Table.from_pylist(records, schema)
        write_parquet(job.folder / FILE, [table], RECORD_FORMAT, origin=json.dumps(captioner.origin))


def add_attention(plan: Plan, row: Row, seed: int) -> Path:
    """Add the run that computes the row's attention maps to the plan, and return its folder."""
    captions = add_captions(plan, row, seed)
    decoding = plan.stage(captions, CaptionsStage)
    stage = AttentionStage(
        captions=captions,
        captioner=decoding.captioner,
        dataset=decoding.dataset,
        features=decoding.features,
        more_features=decoding.more_features,
        compute=plan.settings.compute,
    )
    # The maps depend on the same parts of the dataset and of the feature stores as the captions do.
    return plan.add(stage, plan.runs[captions].name, plan.runs[captions].parts)
