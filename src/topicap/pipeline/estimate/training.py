"""Timing the jobs that train or decode: their own tasks, on a sample of captions and random weights."""

import math
from dataclasses import replace
from pathlib import Path
from statistics import mean
from tempfile import mkdtemp

import numpy as np
import torch

from topicap.features.store import FeatureStore, write_shard
from topicap.inference.captioner import Captioner
from topicap.io.files import read_csv
from topicap.models.decoder import Sizes, build_decoder
from topicap.models.sae import SAEBranch, SentenceDecoder
from topicap.pipeline.estimate.extraction import rehearse_store
from topicap.pipeline.estimate.rehearsal import SAMPLE_PHOTOGRAPHS, Cost, Rehearsal
from topicap.pipeline.estimate.stand_ins import end_as_captions_do
from topicap.pipeline.stage import CURVE, Role, TrainingStage
from topicap.pipeline.stages.caption_topics import CaptionTopicsStage
from topicap.pipeline.stages.captioner import CaptionerStage
from topicap.pipeline.stages.captions import CaptionsStage
from topicap.pipeline.stages.classifier import ClassifierStage
from topicap.pipeline.stages.image_topics import ImageTopicsStage
from topicap.pipeline.stages.reconstructions import ReconstructionsStage
from topicap.pipeline.stages.retrieval import RetrievalStage
from topicap.pipeline.stages.sae import SaeStage
from topicap.runtime.devices import choose_precision, computing_in, inference_precision
from topicap.training.auto_encoding import AutoEncoding, reconstruct
from topicap.training.captioning import CaptionData
from topicap.training.classifying import Classifying, Labelled
from topicap.training.cross_entropy import CrossEntropy
from topicap.training.priors import Priors
from topicap.training.retrieval import Retrieval, Triples
from topicap.training.self_critical import SelfCritical
from topicap.training.task import Task
from topicap.training.update import Update

HELD_OUT = 50  # the images or captions on which validation and decoding are timed


def captioner(rehearsal: Rehearsal, stage: CaptionerStage, folder: Path) -> Cost:
    model, data, branch = _untrained(rehearsal, stage), _data(rehearsal, stage), None
    end_as_captions_do(model.decoder, rehearsal.captions, model.tokenizer.end, model.max_words)
    if stage.sae and stage.regulariser:
        pretrained = SentenceDecoder(
            len(model.tokenizer), rehearsal.plan.stage(stage.sae, SaeStage).sae.width
        )
        branch = SAEBranch(model.decoder, pretrained, stage.regulariser.frozen)
    parts = model, data, Priors(stage.kl_weight, branch, stage.regulariser), folder
    task = CrossEntropy(*parts, stage.xe) if stage.xe else stage.scst and SelfCritical(*parts, stage.scst)
    assert task
    images = rehearsal.counts["train"] * (stage.subset.share if stage.subset else 1)
    cost = _training(rehearsal, stage, folder, task, images, rehearsal.counts["val"] / len(data.val))
    return cost._replace(bytes=_bytes(model.decoder))


def captions(rehearsal: Rehearsal, stage: CaptionsStage, folder: Path) -> Cost:
    """No beam ends before a caption's mean length, and none goes on after it."""
    trained = rehearsal.plan.stage(stage.captioner, CaptionerStage)
    words = min(round(mean(map(len, rehearsal.captions))) + 1, trained.text.decode_words)
    model = replace(_untrained(rehearsal, trained), max_words=words)
    end_as_captions_do(model.decoder.to(rehearsal.device), [], model.tokenizer.end, words)
    images = [rehearse_store(rehearsal, stage.features).features] * min(HELD_OUT, stage.compute.batch_images)
    with computing_in(inference_precision(stage.compute.precision, rehearsal.device), rehearsal.device):
        seconds = rehearsal.seconds(lambda: model.caption(images, stage.beam))
    return Cost(seconds * rehearsal.counts["test"] / len(images))


def auto_encoder(rehearsal: Rehearsal, stage: SaeStage, folder: Path) -> Cost:
    task, sentences = _auto_encoding(rehearsal, stage, folder), rehearsal.captions_in("train")
    sentences = min(sentences * (stage.subset.share if stage.subset else 1), task.epoch_examples or math.inf)
    return _training(rehearsal, stage, folder, task, sentences, rehearsal.captions_in("val") / len(task.val))


def reconstructions(rehearsal: Rehearsal, stage: ReconstructionsStage, folder: Path) -> Cost:
    task = _auto_encoding(rehearsal, rehearsal.plan.stage(stage.sae, SaeStage), folder)
    model, words = task.model.to(rehearsal.device).eval(), round(mean(map(len, task.val)))
    seconds = rehearsal.seconds(
        lambda: (reconstruct(model, task.vocabulary, task.val, words), task.validate())
    )
    return Cost(seconds * rehearsal.captions_in("test") / len(task.val))


def classifier(rehearsal: Rehearsal, stage: ClassifierStage, folder: Path) -> Cost:
    pooled, topics = (torch.rand(HELD_OUT, width) for width in _classifier_widths(rehearsal, stage))
    images = Labelled(pooled, topics.round())
    task, counts = Classifying(images, images, stage.classifier, folder), rehearsal.counts
    return _training(rehearsal, stage, folder, task, counts["train"], counts["val"] / HELD_OUT)


def retrieval(rehearsal: Rehearsal, stage: RetrievalStage, folder: Path) -> Cost:
    widths = _classifier_widths(rehearsal, rehearsal.plan.stage(stage.classifier, ClassifierStage))
    kept = [image.tokens[: stage.captions_per_image] for image in rehearsal.images]
    triples = Triples(
        torch.rand(len(kept), widths[0]),
        torch.rand(len(kept), widths[1]),
        [rehearsal.vocabulary.target(words, stage.train_words) for image in kept for words in image],
        np.repeat(np.arange(len(kept)), [len(image) for image in kept]),
    )
    val = triples.first(HELD_OUT)
    task = Retrieval(rehearsal.vocabulary, triples, val, stage.retrieval, folder)
    examples = rehearsal.counts["train"] * len(triples.captions) / len(kept)
    return _training(rehearsal, stage, folder, task, examples, rehearsal.counts["val"] / len(val.pooled))


def _training(
    rehearsal: Rehearsal, stage: TrainingStage, folder: Path, task: Task, examples: float, validations: float
) -> Cost:
    """An epoch has `examples`, and its validation takes `validations` times as long as the task's."""

    def time_it() -> tuple[float, float]:
        update = Update(task, rehearsal.device, choose_precision(stage.compute.precision, rehearsal.device))
        update.set_rate(0.0)  # so that stand-in data cannot make it diverge
        size = min(task.batch_size, math.ceil(examples))

        def step(number: int) -> None:
            batch = [(number * size + n) % task.examples for n in range(size)]
            update(task.load(batch, np.random.default_rng(number)), task.epochs // 2)

        task.module.train()
        seconds = rehearsal.seconds_each(step)
        task.module.eval()
        with torch.no_grad():
            return seconds, rehearsal.seconds(task.validate)

    settings = {key: value for key, value in stage.dump(Role.SETTING).items() if key != "seed"}
    weights = [tuple(weight.shape) for weight in task.module.parameters()]
    step, validation = rehearsal.once(repr([settings, weights, stage.inputs.get("features")]), time_it)
    curve = read_csv(folder / CURVE) if (folder / CURVE).exists() else []
    epochs = task.epochs - (int(curve[-1]["epoch"]) if curve else 0)
    seconds = epochs * (math.ceil(examples / task.batch_size) * step + validations * validation)
    return Cost(seconds, _bytes(task.module))


def _bytes(module: torch.nn.Module) -> int:
    return sum(4 * weight.numel() for weight in module.parameters())


def _untrained(rehearsal: Rehearsal, stage: CaptionerStage) -> Captioner:
    plan, vocabulary, guide = rehearsal.plan, rehearsal.vocabulary, None
    if stage.start:
        return _untrained(rehearsal, plan.stage(stage.start, CaptionerStage))
    if stage.classifier:
        guiding = plan.stage(stage.classifier, ClassifierStage)
        sizes = dict(zip(("pooled", "topics"), _classifier_widths(rehearsal, guiding), strict=True))
        order = plan.stage(stage.retrieval, RetrievalStage).retrieval if stage.retrieval else None
        guide = {
            "classifier": sizes | guiding.classifier.model_dump(include={"widths", "dropout"}),
            "order": order and sizes | order.model_dump(include={"width", "absolute"}),
        }
    assert stage.model
    image = rehearse_store(rehearsal, stage.features).features
    decoder = build_decoder(
        stage.model, Sizes(len(vocabulary), len(image.pooled), image.regions.shape[1], guide)
    )
    decoder.init_output_bias(vocabulary.target(words, stage.text.train_words) for words in rehearsal.captions)
    return Captioner(decoder, vocabulary, {"identity": "stand-in"}, stage.text.decode_words)


def _data(rehearsal: Rehearsal, stage: CaptionerStage) -> CaptionData:
    store, images, topics = Path(mkdtemp(dir=rehearsal.scratch)), rehearsal.images, None
    features = rehearse_store(rehearsal, stage.features).features
    write_shard(store, dict.fromkeys(map(str, range(SAMPLE_PHOTOGRAPHS)), features), {"identity": "stand-in"})
    if stage.topics:
        count = rehearsal.plan.stage(stage.topics, CaptionTopicsStage).topics
        topics = [np.full((len(image.tokens), count), 1 / count, np.float32) for image in images]
    batch = stage.compute.batch_images
    return CaptionData(FeatureStore(store), images, images[:HELD_OUT], stage.text, batch, topics)


def _auto_encoding(rehearsal: Rehearsal, stage: SaeStage, folder: Path) -> AutoEncoding:
    vocabulary = rehearsal.vocabulary
    sentences = [vocabulary.target(words, stage.train_words) for words in rehearsal.captions]
    return AutoEncoding(vocabulary, sentences, sentences[: 5 * HELD_OUT], stage.sae, stage.word_drop, folder)


def _classifier_widths(rehearsal: Rehearsal, stage: ClassifierStage) -> tuple[int, int]:
    """Of the pooled feature, and of the topics."""
    pooled = rehearse_store(rehearsal, stage.features).features.pooled
    return len(pooled), rehearsal.plan.stage(stage.topics, ImageTopicsStage).topics
