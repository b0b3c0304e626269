"""Training a captioner, with cross-entropy or self-critically."""

import numpy as np
import torch

from topicap.data.stored import read_split
from topicap.data.subset import subset
from topicap.inference.captioner import Captioner
from topicap.models.decoder import Sizes, build_decoder
from topicap.models.guided import GuidedDecoder
from topicap.models.order import OrderEmbeddings
from topicap.models.sae import AutoEncoder, SAEBranch
from topicap.models.settings import model_settings
from topicap.models.stored import load_model, load_weights, read_description
from topicap.pipeline.job import Job
from topicap.pipeline.stages.shared import examples_with_features, open_store, training_run
from topicap.text.settings import TextSettings
from topicap.text.vocabulary import Vocabulary
from topicap.topics.stored import read_posteriors
from topicap.training import loop
from topicap.training.captioning import CaptionData, CaptionTask
from topicap.training.cross_entropy import CrossEntropy
from topicap.training.priors import Priors
from topicap.training.self_critical import SelfCritical
from topicap.training.settings import CrossEntropySettings, RegulariserSettings, SelfCriticalSettings


def train(job: Job) -> None:
    loop.train(lambda: make_task(job), training_run(job))


def make_task(job: Job) -> CaptionTask:
    data, folder = _data(job), job.folder / "model"
    if "scst" in job.settings:
        captioner = Captioner.load(job.inputs["start"] / "model", torch.device("cpu"))
        return SelfCritical(
            captioner, data, _priors(job, captioner), folder, SelfCriticalSettings(**job.settings["scst"])
        )
    captioner = _new_captioner(job, data)
    return CrossEntropy(
        captioner, data, _priors(job, captioner), folder, CrossEntropySettings(**job.settings["xe"])
    )


def _data(job: Job) -> CaptionData:
    store = open_store(job)
    train, val = examples_with_features(job, store, "train"), examples_with_features(job, store, "val")
    topics = None
    if "subset" in job.settings or "topics" in job.inputs:
        counts = [len(image.tokens) for image in read_split(job.inputs["dataset"], "train")]
        kept = set(subset(range(len(counts)), **job.settings.get("subset", {})))
        train = [image for image in train if image.place in kept]
        if "topics" in job.inputs:
            by_image = np.split(read_posteriors(job.inputs["topics"], "train"), np.cumsum(counts))
            topics = [by_image[image.place] for image in train]
    text = TextSettings(**job.settings["text"])
    return CaptionData(store, train, val, text, job.context["compute"]["batch_images"], topics)


def _new_captioner(job: Job, data: CaptionData) -> Captioner:
    vocabulary = Vocabulary.load(job.inputs["vocabulary"])
    classifier, order = (
        job.inputs[role] / "model" if role in job.inputs else None for role in ("classifier", "retrieval")
    )
    guide = None
    if classifier:
        guide = {
            "classifier": read_description(classifier)["sizes"],
            "order": order and read_description(order)["sizes"],
        }
    decoder = build_decoder(
        model_settings(job.settings["model"]), Sizes(len(vocabulary), *data.store.widths, guide)
    )
    captions = (tokens for image in data.train for tokens in image.tokens)
    decoder.init_output_bias(vocabulary.target(tokens, data.text.train_words) for tokens in captions)
    if classifier and isinstance(decoder, GuidedDecoder):
        load_weights(classifier, decoder.guide.classifier)
        if order:
            decoder.guide.take_projections(load_model(order, OrderEmbeddings, vocabulary))
    return Captioner(decoder, vocabulary, data.store.origin, data.text.decode_words)


def _priors(job: Job, captioner: Captioner) -> Priors:
    settings, branch = RegulariserSettings(**job.settings.get("sae", {})), None
    if "sae" in job.inputs:
        pretrained = load_model(job.inputs["sae"] / "model", AutoEncoder, captioner.tokenizer)
        branch = SAEBranch(captioner.decoder, pretrained.decoder, settings.frozen)
    return Priors(job.settings.get("kl_weight", 0.0), branch, settings)
