"""Estimate the jobs that train or decode, by running their real code on a sample with random weights."""

import math
from dataclasses import replace
from pathlib import Path
from statistics import mean
from tempfile import mkdtemp

import numpy as np
import torch

from topicap.estimate.extraction import time_extraction
from topicap.estimate.timing import SAMPLE_PHOTOGRAPHS, Cost, Timer, imitate_caption_lengths
from topicap.features.store import FeatureStore, write_shard
from topicap.inference.captioner import Captioner
from topicap.models.sae import SentenceDecoder
from topicap.models.stored import read_description
from topicap.models.vlm.decoder import MAX_PROMPT_CACHE_BYTES, Pretrained
from topicap.pipeline.decoding import DecodingStage
from topicap.pipeline.stage import Role, TrainingStage
from topicap.pipeline.stages.attention import AttentionStage
from topicap.pipeline.stages.caption_topics import CaptionTopicsStage
from topicap.pipeline.stages.captioner import (
    CaptionerStage,
    CrossEntropyStage,
    EnsembleStage,
    TrainedStage,
    UntrainedStage,
)
from topicap.pipeline.stages.classifier import ClassifierStage
from topicap.pipeline.stages.image_topics import ImageTopicsStage
from topicap.pipeline.stages.reconstructions import ReconstructionsStage
from topicap.pipeline.stages.retrieval import RetrievalStage
from topicap.pipeline.stages.sae import SaeStage
from topicap.pipeline.stages.submission import SubmissionStage
from topicap.runtime.devices import choose_precision, computing_in, inference_precision
from topicap.training.auto_encoding import AutoEncoding, reconstruct
from topicap.training.captioning import CaptionData
from topicap.training.classifying import Classifying, Labelled
from topicap.training.curve import read_curve
from topicap.training.retrieval import Retrieval, Triples
from topicap.training.starting import untrained
from topicap.training.task import Task
from topicap.training.update import Update

COPIES = 4  # A run stores its best weights, its last weights, and Adam's two moments.
HELD_OUT = 50  # the number of images or captions on which validation and decoding are timed


def captioner(timer: Timer, stage: CaptionerStage, folder: Path) -> Cost:
    if not isinstance(stage, TrainedStage):
        return Cost(timer.counts["val"] * _decoding(timer, stage, 1))
    data = _data(timer, stage)
    model = _untrained(timer, stage, data)
    imitate_caption_lengths(model.decoder, timer.captions, model.tokenizer.end, model.max_words)
    sae_decoder = None
    if stage.sae:
        sae_decoder = SentenceDecoder(len(model.tokenizer), timer.plan.stage(stage.sae, SaeStage).sae.width)
    task = stage.task_on(model, data, sae_decoder, folder)
    images = timer.counts["train"] * (stage.subset.share if stage.subset else 1)
    cost = _training(timer, stage, folder, task, images, timer.counts["val"] / len(data.val))
    if isinstance(model.decoder, Pretrained) and model.decoder.prompt_cache:
        reading = _reading_prompts(timer, model, data, images + timer.counts["val"], task.epochs)
        cost = cost._replace(seconds=cost.seconds + reading)
    return cost._replace(note="if it does not stop early") if task.patience else cost


def captions(timer: Timer, stage: DecodingStage, folder: Path) -> Cost:
    trained = timer.plan.stage(stage.captioner, CaptionerStage)
    return Cost(timer.counts[stage.split] * _decoding(timer, trained, stage.beam))


def attention(timer: Timer, stage: AttentionStage, folder: Path) -> Cost:
    """Estimate the attention maps, which cost about as much as greedy decoding."""
    trained = timer.plan.stage(stage.captioner, CaptionerStage)
    return Cost(timer.counts["test"] * _decoding(timer, trained, 1))


def submission(timer: Timer, stage: SubmissionStage, folder: Path) -> Cost:
    trained = timer.plan.stage(stage.captioner, CaptionerStage)
    extraction = sum(
        time_extraction(timer, store).seconds for store in (trained.features, *trained.more_features)
    )
    images = sum(len(list(own.glob("*.jpg"))) for own in stage.folders.values())
    return Cost(images * (extraction + _decoding(timer, trained, stage.beam)))


def _decoding(timer: Timer, stage: CaptionerStage, beam: int) -> float:
    """Return the seconds to decode one image, assuming that every caption has the dataset's mean length."""
    if isinstance(stage, EnsembleStage):
        return sum(_decoding(timer, timer.plan.stage(run, CaptionerStage), beam) for run in stage.members)
    if "start" in stage.inputs:
        return _decoding(timer, timer.plan.stage(stage.inputs["start"], CaptionerStage), beam)
    assert isinstance(stage, CrossEntropyStage | UntrainedStage)

    def time_it() -> float:
        data = _data(timer, stage)
        model = _untrained(timer, stage, data)
        model = replace(model, max_words=min(round(mean(map(len, timer.captions))) + 1, model.max_words))
        imitate_caption_lengths(model.decoder.to(timer.device), [], model.tokenizer.end, model.max_words)
        images = [data.store["0"]] * min(HELD_OUT, stage.compute.batch_images)
        with computing_in(inference_precision(stage.compute.precision, timer.device), timer.device):
            return timer.seconds(lambda: model.caption(images, beam)) / len(images)

    return timer.once(repr([stage.model, stage.features, beam]), time_it)


def auto_encoder(timer: Timer, stage: SaeStage, folder: Path) -> Cost:
    task, sentences = _auto_encoding(timer, stage, folder), timer.captions_in("train")
    sentences = min(sentences * (stage.subset.share if stage.subset else 1), task.epoch_examples or math.inf)
    return _training(timer, stage, folder, task, sentences, timer.captions_in("val") / len(task.val))


def reconstructions(timer: Timer, stage: ReconstructionsStage, folder: Path) -> Cost:
    task = _auto_encoding(timer, timer.plan.stage(stage.sae, SaeStage), folder)
    model, words = task.model.to(timer.device).eval(), round(mean(map(len, task.val)))
    seconds = timer.seconds(lambda: (reconstruct(model, task.vocabulary, task.val, words), task.validate()))
    return Cost(seconds * timer.captions_in("test") / len(task.val))


def classifier(timer: Timer, stage: ClassifierStage, folder: Path) -> Cost:
    pooled, topics = (torch.rand(HELD_OUT, width) for width in _classifier_widths(timer, stage))
    images = Labelled(pooled, topics.round())
    task, counts = Classifying(images, images, stage.classifier, folder), timer.counts
    return _training(timer, stage, folder, task, counts["train"], counts["val"] / HELD_OUT)


def retrieval(timer: Timer, stage: RetrievalStage, folder: Path) -> Cost:
    widths = _classifier_widths(timer, timer.plan.stage(stage.classifier, ClassifierStage))
    kept = [image.tokens[: stage.captions_per_image] for image in timer.images]
    triples = Triples(
        torch.rand(len(kept), widths[0]),
        torch.rand(len(kept), widths[1]),
        [timer.vocabulary.target(words, stage.train_words) for image in kept for words in image],
        np.repeat(np.arange(len(kept)), [len(image) for image in kept]),
    )
    val = triples.first(HELD_OUT)
    task = Retrieval(timer.vocabulary, triples, val, stage.retrieval, folder)
    examples = timer.counts["train"] * len(triples.captions) / len(kept)
    return _training(timer, stage, folder, task, examples, timer.counts["val"] / len(val.pooled))


def _training(
    timer: Timer, stage: TrainingStage, folder: Path, task: Task, examples: float, validations: float
) -> Cost:
    """Estimate the remaining epochs of a training job from a few timed steps of `task`.

    `examples` is the size of a real epoch. `validations` is the size of the real validation set divided by
    that of the task's sample.
    """

    def time_it() -> tuple[float, float]:
        update = Update(task, timer.device, choose_precision(stage.compute.precision, timer.device))
        update.set_learning_rate(0.0)  # so that stand-in data cannot make it diverge
        size = min(task.batch_size, math.ceil(examples))

        def step(number: int) -> None:
            batch = [(number * size + n) % task.examples for n in range(size)]
            update(task.load(batch, np.random.default_rng(number)), task.epochs // 2)

        task.module.train()
        seconds = timer.seconds_each(step)
        task.module.eval()
        with torch.no_grad():
            return seconds, timer.seconds(task.validate)

    settings = {key: value for key, value in stage.dump(Role.SETTING).items() if key != "seed"}
    weights = [tuple(weight.shape) for weight in task.module.parameters()]
    step, validation = timer.once(repr([settings, weights, stage.inputs.get("features")]), time_it)
    curve = read_curve(folder)
    epochs = task.epochs - (int(curve[-1]["epoch"]) if curve else 0)
    seconds = epochs * (math.ceil(examples / task.batch_size) * step + validations * validation)
    return Cost(seconds, COPIES * _bytes(task.module))


def _reading_prompts(timer: Timer, model: Captioner, data: CaptionData, images: float, epochs: int) -> float:
    """Return the seconds that a pretrained model spends computing the prompts' keys and values.

    The timed steps leave these out, because all their stand-in images share one prompt.
    """
    decoder, batch = model.decoder, model.collate([data.store[data.val[0].key]]).to(timer.device)
    assert isinstance(decoder, Pretrained) and decoder.prompt_cache
    kept = min(images, MAX_PROMPT_CACHE_BYTES / next(iter(decoder.prompt_cache.values())).nbytes)
    decoder.prompt_cache = None
    with torch.no_grad(), computing_in(choose_precision(timer.compute.precision, timer.device), timer.device):
        return timer.seconds(lambda: decoder.encode(batch)) * (kept + epochs * (images - kept))


def _bytes(module: torch.nn.Module) -> int:
    return sum(4 * weight.numel() for weight in module.parameters() if weight.requires_grad)


def _untrained(timer: Timer, stage: CaptionerStage, data: CaptionData) -> Captioner:
    """Build the stage's captioner with random weights, without loading any of its inputs."""
    plan = timer.plan
    if "start" in stage.inputs:
        return _untrained(timer, plan.stage(stage.inputs["start"], CaptionerStage), data)
    assert isinstance(stage, CrossEntropyStage | UntrainedStage)
    guide = read_description(stage.start_folder)["sizes"].get("guide") if stage.start_folder else None
    if stage.classifier:
        guiding = plan.stage(stage.classifier, ClassifierStage)
        sizes = dict(zip(("pooled", "topics"), _classifier_widths(timer, guiding), strict=True))
        order = plan.stage(stage.retrieval, RetrievalStage).retrieval if stage.retrieval else None
        guide = {
            "classifier": sizes | guiding.classifier.model_dump(include={"widths", "dropout"}),
            "order": order and sizes | order.model_dump(include={"width", "absolute"}),
        }
    model = untrained(stage.model, data, timer.vocabulary if stage.vocabulary else None, guide)
    return replace(model, endings=None)  # random weights loop, which would end the timed searches early


def _data(timer: Timer, stage: CaptionerStage) -> CaptionData:
    """Return the sample of captions, with a small feature store and uniform topics of the right shapes."""
    store, images, topics = Path(mkdtemp(dir=timer.scratch)), timer.images, None
    found = time_extraction(timer, stage.features)
    origin = {"identity": "stand-in", "base": found.base}
    boxes = np.tile(np.array([0, 0, 1, 1], np.float32), (len(found.features.regions), 1))
    features = replace(found.features, boxes=boxes)  # for a decoder that reads boxes
    write_shard(store, dict.fromkeys(map(str, range(SAMPLE_PHOTOGRAPHS)), features), origin)
    if isinstance(stage, TrainedStage) and stage.topics:
        count = timer.plan.stage(stage.topics, CaptionTopicsStage).topics
        topics = [np.full((len(image.tokens), count), 1 / count, np.float32) for image in images]
    batch = stage.compute.batch_images
    data = CaptionData(FeatureStore(store), images, images[:HELD_OUT], stage.text, batch, topics)
    return replace(data, whole_captions=stage.whole_captions)


def _auto_encoding(timer: Timer, stage: SaeStage, folder: Path) -> AutoEncoding:
    vocabulary = timer.vocabulary
    sentences = [vocabulary.target(words, stage.train_words) for words in timer.captions]
    return AutoEncoding(vocabulary, sentences, sentences[: 5 * HELD_OUT], stage.sae, stage.word_drop, folder)


def _classifier_widths(timer: Timer, stage: ClassifierStage) -> tuple[int, int]:
    """Return the topic classifier's input width and its number of topics."""
    pooled = time_extraction(timer, stage.features).features.pooled
    return len(pooled), timer.plan.stage(stage.topics, ImageTopicsStage).topics
