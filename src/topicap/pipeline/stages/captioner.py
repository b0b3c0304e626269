"""Training a captioner, with cross-entropy or self-critically, or joining trained ones into an ensemble."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field, SerializeAsAny, field_validator

from topicap.data.stored import read_split
from topicap.data.subset import subset
from topicap.data.trained_on import FILE as TRAINED_ON
from topicap.data.trained_on import write_trained_on
from topicap.features.local_copy import local_copy
from topicap.metrics.metric import check_sources_unchanged, reward_digests
from topicap.models.settings import (
    CLTASettings,
    GuidedSettings,
    ModelSettings,
    NearestSettings,
    PretrainedSettings,
    stored_model_settings,
)
from topicap.pipeline.plan import Plan
from topicap.pipeline.seen_pictures import pictures_of_folder, pictures_of_inputs
from topicap.pipeline.stage import MODEL, Input, Job, TrainingStage, Unhashed
from topicap.pipeline.stages.caption_topics import add_caption_topics
from topicap.pipeline.stages.classifier import add_classifier
from topicap.pipeline.stages.dataset import Subset, add_dataset, data_of, subset_of
from topicap.pipeline.stages.features import add_features, identity_of, training_parts
from topicap.pipeline.stages.image_topics import add_image_topics
from topicap.pipeline.stages.retrieval import add_retrieval
from topicap.pipeline.stages.sae import add_sae
from topicap.pipeline.stages.vocabulary import add_vocabulary
from topicap.pipeline.start_from import check_start, check_stored_split, check_unchanged, start_digest
from topicap.pipeline.stores import examples_with_features, open_split
from topicap.runtime.user_code import PROJECT, STARTING_MODEL
from topicap.settings.rows import Row
from topicap.text.settings import TextSettings
from topicap.topics.stored import read_posteriors, topic_of_captions
from topicap.training.curve import CURVE, Curve, stalls
from topicap.training.settings import CrossEntropySettings, RegulariserSettings, SelfCriticalSettings

if TYPE_CHECKING:
    from topicap.inference.captioner import Captioner
    from topicap.models.sae import SentenceDecoder
    from topicap.training.captioning import CaptionData, CaptionTask

# A model that is not trained still goes through the loop, which validates and saves it.
NO_TRAINING = CrossEntropySettings.model_validate(
    {"epochs": 0, "batch_images": 1, "learning_rate": 1, "decay": 1, "decay_every": 1, "clip_value": None}
    | {"label_smoothing": 0, "sampling_step": 0, "sampling_every": 1}
)


class CaptionerStage(TrainingStage):
    """Cross-entropy training builds `model`, with the weights of `start` or `start_folder` if there is one.

    Self-critical training goes on from `start`. An ensemble has `members`.
    """

    rule, version, files, several_gpus = "captioner", 1, (*MODEL, "model/vocabulary.json", CURVE), True
    cost = "captioner"
    optional_files = (f"model/{TRAINED_ON}",)
    criterion = "val_cider"

    model: SerializeAsAny[ModelSettings] | None = None
    code: dict[str, str] | None = None  # the digest of the source of each user's class
    xe: CrossEntropySettings | None = None
    scst: SelfCriticalSettings | None = None
    text: TextSettings
    subset: Subset | None = None
    kl_weight: float = 0.0
    regulariser: RegulariserSettings | None = Field(default=None, serialization_alias="sae")
    start_digest: str = ""
    start_folder: Unhashed[Path | None] = None

    dataset: Input[Path]
    features: Input[Path]
    more_features: Input[tuple[Path, ...]] = ()
    vocabulary: Input[Path | None] = None
    start: Input[Path | None] = None
    members: Input[tuple[Path, ...]] = ()
    topics: Input[Path | None] = None
    sae: Input[Path | None] = None
    image_topics: Input[Path | None] = None
    classifier: Input[Path | None] = None
    retrieval: Input[Path | None] = None

    @field_validator("model", mode="before")
    @classmethod
    def _of_its_own_class(cls, model: Any) -> Any:
        return stored_model_settings(model, PROJECT) if isinstance(model, dict) else model

    def has_stopped(self, curve: Curve) -> bool:
        training = self.xe or self.scst
        return bool(training and stalls((row[self.criterion] for row in curve), training.patience))

    def run(self, job: Job) -> None:
        trains = self.xe != NO_TRAINING or isinstance(self.model, NearestSettings)
        pictures = pictures_of_inputs(self.inputs, trains)
        if self.start_folder:
            inherited = pictures_of_folder(self.start_folder, job.work_dir)
            check_stored_split(self.dataset, self.start_folder, inherited)
            pictures += inherited
        self.train(job, lambda: self.task(job.folder / "model"))
        write_trained_on(job.folder / "model", pictures)

    def task(self, folder: Path) -> "CaptionTask":
        from topicap.models.sae import AutoEncoder
        from topicap.models.stored import load_model

        captioner = self._captioner(data := self._data())
        sae = load_model(self.sae / "model", AutoEncoder, captioner.tokenizer) if self.sae else None
        return self.task_on(captioner, data, sae.decoder if sae else None, folder)

    def task_on(
        self, captioner: "Captioner", data: "CaptionData", sae: "SentenceDecoder | None", folder: Path
    ) -> "CaptionTask":
        from topicap.models.sae import SAEBranch
        from topicap.training.cross_entropy import CrossEntropy
        from topicap.training.priors import Priors
        from topicap.training.self_critical import SelfCritical

        branch = (
            SAEBranch(captioner.decoder, sae, self.regulariser.frozen) if sae and self.regulariser else None
        )
        priors = Priors(self.kl_weight, branch, self.regulariser)
        if self.scst:
            check_sources_unchanged(self.scst.reward, self.code)
            return SelfCritical(captioner, data, priors, folder, self.scst)
        assert self.xe
        task = CrossEntropy(captioner, data, priors, folder, self.xe)
        task.starts_trained = bool(self.start or self.start_folder)
        return task

    def _data(self) -> "CaptionData":
        from topicap.training.captioning import CaptionData

        place, topics = self.compute.local_copy, None
        stores = [local_copy(self.features, place) if place else self.features, *self.more_features]
        store, val = open_split(self.dataset, stores, "val")
        train = [] if self.members else examples_with_features(self.dataset, store, "train")
        if self.subset or self.topics:
            counts = [len(image.tokens) for image in read_split(self.dataset, "train")]
            kept = set(subset(range(len(counts)), **dict(self.subset or {})))
            train = [image for image in train if image.place in kept]
            if self.topics:
                by_image = np.split(read_posteriors(self.topics, "train"), np.cumsum(counts))
                topics = [by_image[image.place] for image in train]
        own_topic = topic_of_captions(self.image_topics, "train", train) if self.image_topics else None
        return CaptionData(store, train, val, self.text, self.compute.batch_images, topics, own_topic)

    def _captioner(self, data: "CaptionData") -> "Captioner":
        from topicap.inference.captioner import Captioner
        from topicap.text.tokenizers import Vocabulary
        from topicap.training import starting

        if self.members:
            return Captioner.ensemble([Captioner.load(run / "model", code=PROJECT) for run in self.members])
        if self.start_folder:
            check_unchanged(self.start_folder, self.start_digest)
        source = self.start / "model" if self.start else self.start_folder
        start = Captioner.load(source, code=PROJECT if self.start else STARTING_MODEL) if source else None
        if not self.model:
            assert start
            return start
        for name, digest in self.model.code.items():
            PROJECT.check_unchanged(name, digest, (self.code or {}).get(name))
        vocabulary = Vocabulary.load(self.vocabulary) if self.vocabulary else None
        if start:
            return starting.from_model(start, self.model, data, vocabulary)
        if self.classifier:
            guides = (self.classifier / "model", self.retrieval and self.retrieval / "model")
            return starting.with_guide(self.model, data, vocabulary, *guides)
        return starting.untrained(self.model, data, vocabulary)

    def disk_bytes(self, work_dir: Path, images: int) -> dict[Path, int]:
        """The weights of the smallest decoder, without its vocabulary."""
        return {work_dir: 4 * 12 * self.model.width**2} if self.model else {}


def add_captioner(plan: Plan, row: Row, seed: int) -> Path:
    """Settings that the row does not use stay out of its hash."""
    stores = list(dict.fromkeys(add_features(plan, features) for features in row.features))
    if row.members:
        members = (add_captioner(plan, member, seed if own is None else own) for member, own in row.members)
        own_fields: dict[str, Any] = {"members": tuple(members), "xe": NO_TRAINING}
    else:
        own_fields = (
            _self_critical(plan, row, seed) if row.training == "scst" else _cross_entropy(plan, row, seed)
        )
        own_fields["subset"] = subset_of(plan, row.recipe.train_share)
    stage = CaptionerStage(
        text=plan.settings.text,
        seed=seed,
        dataset=add_dataset(plan),
        features=stores[0],
        more_features=tuple(stores[1:]),
        compute=plan.settings.compute,
        **own_fields,
    )
    share = stage.subset.share if stage.subset else 1
    name = f"{data_of(plan).name}-{row.name}-seed{seed}" + f"-{100 * share:g}percent" * (share < 1)
    return plan.add(stage, name, training_parts(plan, row.recipe.features) | feature_parts(plan, row))


def feature_parts(plan: Plan, row: Row) -> dict[str, Any]:
    """What a model's hash holds of its stores: how their features are made, whatever the images."""
    first, *others = dict.fromkeys(identity_of(plan, features) for features in row.features)
    return {"features": first} | {f"more_features.{number}": found for number, found in enumerate(others)}


def _cross_entropy(plan: Plan, row: Row, seed: int) -> dict[str, Any]:
    recipe, model = row.recipe, row.recipe.architecture
    fields: dict[str, Any] = {"model": model, "code": model.code or None, "xe": NO_TRAINING}
    if recipe.xe.epochs:
        fields |= {"xe": recipe.xe, **_priors(plan, row)}
    if not isinstance(model, PretrainedSettings | NearestSettings):  # which have tokenizers of their own
        fields["vocabulary"] = add_vocabulary(plan)
    if row.start:
        check_start(plan, row)
    if isinstance(row.start, Row):
        fields["start"] = add_captioner(plan, row.start, seed)
    elif row.start:
        fields |= {"start_folder": row.start, "start_digest": start_digest(plan, row.start)}
    elif isinstance(model, GuidedSettings):
        fields["classifier"] = add_classifier(plan, recipe.features, row.guidance)
        if model.order_embeddings:
            fields["retrieval"] = add_retrieval(plan, recipe.features, row.guidance, model.one_topic)
        if model.one_topic:
            fields["image_topics"] = add_image_topics(plan, row.guidance)
    return fields


def _self_critical(plan: Plan, row: Row, seed: int) -> dict[str, Any]:
    assert row.recipe.scst
    start = add_captioner(plan, replace(row, name=f"{row.model}-xe", training="xe"), seed)
    return {"scst": row.recipe.scst, "start": start, "code": reward_digests(row.recipe.scst.reward)} | (
        _priors(plan, row) if row.recipe.scst.keep_priors else {}
    )


def _priors(plan: Plan, row: Row) -> dict[str, Any]:
    recipe, model = row.recipe, row.recipe.architecture
    fields: dict[str, Any] = {}
    if isinstance(model, CLTASettings) and recipe.kl_weight:
        topics = add_caption_topics(plan, model.topics, recipe.train_share, row.priors)
        fields |= {"topics": topics, "kl_weight": recipe.kl_weight}
    if recipe.sae.kind != "none":
        fields |= {
            "sae": add_sae(plan, recipe.sae.kind, recipe.train_share, row.priors),
            "regulariser": recipe.sae,
        }
    return fields
