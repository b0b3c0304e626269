"""Training a captioner, with cross-entropy or self-critically."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field, SerializeAsAny, field_validator

from topicap.data.stored import read_split
from topicap.data.subset import subset
from topicap.features.local_copy import local_copy
from topicap.features.store import FeatureStore
from topicap.models.settings import CLTASettings, GuidedSettings, ModelSettings, model_settings
from topicap.pipeline.config.rows import Row
from topicap.pipeline.plan import Plan
from topicap.pipeline.stage import CURVE, MODEL, Input, Job, TrainingStage
from topicap.pipeline.stages.caption_topics import add_caption_topics
from topicap.pipeline.stages.classifier import add_classifier
from topicap.pipeline.stages.dataset import Subset, add_dataset, data_of, subset_of
from topicap.pipeline.stages.features import add_features, training_parts
from topicap.pipeline.stages.retrieval import add_retrieval
from topicap.pipeline.stages.sae import add_sae
from topicap.pipeline.stages.vocabulary import add_vocabulary
from topicap.pipeline.stores import examples_with_features
from topicap.runtime.user_code import PROJECT
from topicap.text.settings import TextSettings
from topicap.text.vocabulary import Vocabulary
from topicap.topics.stored import read_posteriors
from topicap.training.settings import CrossEntropySettings, RegulariserSettings, SelfCriticalSettings

if TYPE_CHECKING:
    from topicap.inference.captioner import Captioner
    from topicap.training.captioning import CaptionData, CaptionTask


class CaptionerStage(TrainingStage):
    """Cross-entropy training builds `model` on `vocabulary`. Self-critical training goes on from `start`."""

    rule, version, files, several_gpus = "captioner", 1, (*MODEL, "model/vocabulary.json", CURVE), True

    model: SerializeAsAny[ModelSettings] | None = None
    code: dict[str, str] | None = None  # the digest of the source of each user's class
    xe: CrossEntropySettings | None = None
    scst: SelfCriticalSettings | None = None
    text: TextSettings
    subset: Subset | None = None
    kl_weight: float = 0.0
    regulariser: RegulariserSettings | None = Field(default=None, serialization_alias="sae")

    dataset: Input[Path]
    features: Input[Path]
    vocabulary: Input[Path | None] = None
    start: Input[Path | None] = None
    topics: Input[Path | None] = None
    sae: Input[Path | None] = None
    classifier: Input[Path | None] = None
    retrieval: Input[Path | None] = None

    @field_validator("model", mode="before")
    @classmethod
    def _of_its_own_class(cls, model: Any) -> Any:
        return model_settings(model, PROJECT) if isinstance(model, dict) else model

    def run(self, job: Job) -> None:
        from topicap.training import loop

        loop.train(lambda: self.task(job.folder / "model"), self.set_up_training(job))

    def task(self, folder: Path) -> "CaptionTask":
        from topicap.inference.captioner import Captioner
        from topicap.models.sae import AutoEncoder, SAEBranch
        from topicap.models.stored import load_model
        from topicap.training.cross_entropy import CrossEntropy
        from topicap.training.priors import Priors
        from topicap.training.self_critical import SelfCritical

        data, branch = self._data(), None
        captioner = (
            Captioner.load(self.start / "model", code=PROJECT) if self.start else self._untrained(data)
        )
        if self.sae and self.regulariser:
            pretrained = load_model(self.sae / "model", AutoEncoder, captioner.tokenizer)
            branch = SAEBranch(captioner.decoder, pretrained.decoder, self.regulariser.frozen)
        priors = Priors(self.kl_weight, branch, self.regulariser)
        if self.scst:
            return SelfCritical(captioner, data, priors, folder, self.scst)
        assert self.xe
        return CrossEntropy(captioner, data, priors, folder, self.xe)

    def _data(self) -> "CaptionData":
        from topicap.training.captioning import CaptionData

        place, topics = self.compute.local_copy, None
        store = FeatureStore(local_copy(self.features, place) if place else self.features)
        train, val = (examples_with_features(self.dataset, store, split) for split in ("train", "val"))
        if self.subset or self.topics:
            counts = [len(image.tokens) for image in read_split(self.dataset, "train")]
            kept = set(subset(range(len(counts)), **dict(self.subset or {})))
            train = [image for image in train if image.place in kept]
            if self.topics:
                by_image = np.split(read_posteriors(self.topics, "train"), np.cumsum(counts))
                topics = [by_image[image.place] for image in train]
        return CaptionData(store, train, val, self.text, self.compute.batch_images, topics)

    def _untrained(self, data: "CaptionData") -> "Captioner":
        from topicap.inference.captioner import Captioner
        from topicap.models.decoder import Sizes, build_decoder
        from topicap.models.guided import GuidedDecoder
        from topicap.models.order import OrderEmbeddings
        from topicap.models.stored import load_model, load_weights, read_description

        assert self.model and self.vocabulary
        for name, digest in self.model.code.items():
            PROJECT.check_unchanged(name, digest, (self.code or {}).get(name))
        vocabulary, guide = Vocabulary.load(self.vocabulary), None
        if self.classifier:
            order = self.retrieval and read_description(self.retrieval / "model")["sizes"]
            guide = {"classifier": read_description(self.classifier / "model")["sizes"], "order": order}
        decoder = build_decoder(self.model, Sizes(len(vocabulary), *data.store.widths, guide))
        captions = (tokens for image in data.train for tokens in image.tokens)
        decoder.init_output_bias(vocabulary.target(tokens, self.text.train_words) for tokens in captions)
        if self.classifier and isinstance(decoder, GuidedDecoder):
            load_weights(self.classifier / "model", decoder.guide.classifier)
            if self.retrieval:
                decoder.guide.take_projections(
                    load_model(self.retrieval / "model", OrderEmbeddings, vocabulary)
                )
        return Captioner(decoder, vocabulary, data.store.origin, self.text.decode_words)

    def disk_bytes(self, work_dir: Path, images: int) -> dict[Path, int]:
        """The weights of the smallest decoder, without its vocabulary."""
        return {work_dir: 4 * 12 * self.model.width**2} if self.model else {}


def add_captioner(plan: Plan, row: Row, seed: int) -> Path:
    """Settings that the row does not use stay out of its hash."""
    recipe, model = row.recipe, row.recipe.architecture
    features, share, scst = (
        recipe.features,
        recipe.train_share,
        recipe.scst if row.training == "scst" else None,
    )
    with_priors = not scst or scst.keep_priors
    topics = sae = classifier = retrieval = None
    if with_priors and isinstance(model, CLTASettings) and recipe.kl_weight:
        topics = add_caption_topics(plan, model.topics, share)
    if with_priors and recipe.sae.kind != "none":
        sae = add_sae(plan, recipe.sae.kind, share)
    if not scst and isinstance(model, GuidedSettings):
        classifier = add_classifier(plan, features)
        retrieval = add_retrieval(plan, features) if model.order_embeddings else None
    stage = CaptionerStage(
        model=None if scst else model,
        code=None if scst else model.code or None,
        xe=None if scst else recipe.xe,
        scst=scst,
        text=plan.settings.text,
        seed=seed,
        subset=subset_of(plan, share),
        kl_weight=recipe.kl_weight if topics else 0.0,
        regulariser=recipe.sae if sae else None,
        dataset=add_dataset(plan),
        features=add_features(plan, features),
        vocabulary=None if scst else add_vocabulary(plan),
        start=add_captioner(plan, replace(row, training="xe"), seed) if scst else None,
        topics=topics,
        sae=sae,
        classifier=classifier,
        retrieval=retrieval,
        compute=plan.settings.compute,
    )
    name = f"{data_of(plan).name}-{row.name}-seed{seed}" + f"-{100 * share:g}percent" * (share < 1)
    return plan.add(stage, name, training_parts(plan, features))
