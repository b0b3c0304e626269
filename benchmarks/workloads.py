"""The steps that are timed: the workflow's own tasks, update and search, at `config/config.yaml`'s sizes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
import yaml

from benchmarks import corpus
from topicap import bundle
from topicap.estimate.timing import imitate_caption_lengths
from topicap.features.store import FeatureStore, write_shard
from topicap.inference.captioner import Captioner
from topicap.models.decoder import Sizes, build_decoder
from topicap.models.sae import SentenceDecoder
from topicap.models.settings import CLTASettings
from topicap.runtime.devices import computing_in
from topicap.settings.load import load_settings
from topicap.settings.rows import all_rows
from topicap.settings.schema import Recipe
from topicap.text.tokenizers import Vocabulary
from topicap.training.captioning import CaptionData, CaptionTask, CrossEntropy
from topicap.training.losses import AutoEncoderLoss, Objective, TopicKL
from topicap.training.self_critical import SelfCritical
from topicap.training.update import Update

SETTINGS = load_settings(yaml.safe_load(bundle.DEFAULT_CONFIG.read_text()))
BEAM_IMAGES = 50
Step = Callable[[int], object]  # given the number of a batch


@dataclass(frozen=True)
class Bench:
    folder: Path
    device: torch.device
    precision: torch.dtype
    references: Path | None

    def parts(self, model: str) -> tuple[Recipe, Captioner, CaptionData]:
        recipe, images = all_rows(SETTINGS)[f"{model}-xe"].recipe, corpus.examples(self.references)
        origin = {"identity": "random"}
        write_shard(self.folder, {str(n): f for n, f in enumerate(corpus.features(corpus.PICTURES))}, origin)
        store, topics = FeatureStore(self.folder), None
        if isinstance(recipe.architecture, CLTASettings):
            even = np.full(recipe.architecture.topics, 1 / recipe.architecture.topics, np.float32)
            topics = [np.broadcast_to(even, (len(image.tokens), len(even))) for image in images]
        torch.manual_seed(0)
        decoder = build_decoder(recipe.architecture, Sizes(corpus.OUTPUTS, *store.widths)).to(self.device)
        assert SETTINGS.text.decode_words
        captioner = Captioner(decoder, corpus.vocabulary(images), origin, SETTINGS.text.decode_words)
        return recipe, captioner, CaptionData(store, images, images[:1], SETTINGS.text, BEAM_IMAGES, topics)

    def training(self, task: CaptionTask) -> Step:
        update = Update(task, self.device, self.precision)
        update.set_learning_rate(task.learning_rate(0, []))

        def step(number: int) -> object:
            examples = range(number * task.batch_size, (number + 1) * task.batch_size)
            return update(task.load(examples, np.random.default_rng(number)), 0)

        return step


def cross_entropy(model: str, bench: Bench) -> Step:
    recipe, captioner, data = bench.parts(model)
    branch = None
    if model.endswith("-sae"):
        pretrained = SentenceDecoder(corpus.OUTPUTS, SETTINGS.priors.sae.width)
        branch = AutoEncoderLoss(captioner.decoder, pretrained)
    objective = Objective({"kl": (TopicKL(), recipe.kl_weight)} if data.topics else {}, branch)
    return bench.training(CrossEntropy(captioner, data, objective, bench.folder, recipe.xe))


def _self_critical_task(model: str, bench: Bench) -> SelfCritical:
    recipe, captioner, data = bench.parts(model)
    assert recipe.scst
    return SelfCritical(captioner, data, Objective(), bench.folder, recipe.scst)


def self_critical(model: str, bench: Bench) -> Step:
    task = _self_critical_task(model, bench)
    captions = (tokens for image in task.data.train for tokens in image.tokens)
    imitate_caption_lengths(task.captioner.decoder, captions, Vocabulary.end, task.captioner.max_words)
    return bench.training(task)


def beam_search(model: str, bench: Bench) -> Step:
    """Return a beam search in which no beam ends for all 20 steps. A trained model needs about half."""
    recipe, captioner, data = bench.parts(model)
    captioner.decoder.to_words.bias.data[Vocabulary.end] = -1e4
    keys = [image.key for image in data.train[:BEAM_IMAGES]]

    def step(_: int) -> object:
        with computing_in(bench.precision, bench.device):
            return captioner.caption(data.store.take(keys), recipe.beam)

    return step


def reward(bench: Bench) -> Step:
    """Return a step that scores 60 captions: as many as five samples and a baseline for ten images."""
    task = _self_critical_task("updown", bench)
    vocabulary, words = task.captioner.tokenizer, task.captioner.max_words
    captions = [vocabulary.target(tokens, words) for image in task.data.train for tokens in image.tokens]
    return lambda n: task.reward.score(captions[60 * n : 60 * n + 60], [10 * n + k // 6 for k in range(60)])


WORKLOADS: dict[str, Callable[[Bench], Step]] = {
    "xe-updown": partial(cross_entropy, "updown"),
    "xe-updown-clta": partial(cross_entropy, "updown-clta"),
    "xe-updown-clta-sae": partial(cross_entropy, "updown-clta-sae"),
    "xe-aoanet": partial(cross_entropy, "aoanet"),
    "xe-aoanet-clta": partial(cross_entropy, "aoanet-clta"),
    "xe-aoanet-clta-sae": partial(cross_entropy, "aoanet-clta-sae"),
    "xe-transformer": partial(cross_entropy, "transformer"),
    "scst-updown": partial(self_critical, "updown"),
    "scst-aoanet": partial(self_critical, "aoanet"),
    "beam-updown": partial(beam_search, "updown"),
    "beam-transformer": partial(beam_search, "transformer"),
    "reward": reward,
}
DECODING = {"beam-updown", "beam-transformer"}  # runs in the precision of inference, which on a GPU is fp32
