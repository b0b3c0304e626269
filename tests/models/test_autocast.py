"""Under autocast, an older torch caches a weight's cast even where it was made without a gradient."""

from contextlib import nullcontext

import pytest
import torch
import torch.nn.functional as F
from toy_models import END, KINDS, WORDS, pack, toy_decoder, toy_features, toy_images

from benchmarks.launches import as_on_a_gpu
from topicap.inference.search import sample
from topicap.models.classifier import TopicClassifier
from topicap.models.order import OrderEmbeddings, order_losses
from topicap.models.sae import AutoEncoder, SentenceDecoder
from topicap.training.losses import AutoEncoderLoss, Objective

CAPTIONS = pack([[[3, 4, 0], [6, 7, 8, 9, 0]], [[2, 2, 2, 0], [11, 10, 3, 4, 5, 0]]])
IMAGES = toy_images(toy_features([4, 3]))
pytestmark = pytest.mark.parametrize("route", [nullcontext, as_on_a_gpu], ids=["CPU", "GPU"])
every_kind = pytest.mark.parametrize("kind", KINDS, ids="/".join)


def assert_every_weight_learns(model, route, loss):
    with route():
        with torch.autocast("cpu", torch.bfloat16):
            value = loss()
        value.backward()
    weights = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
    assert [name for name, weight in weights.items() if weight.grad is None or not weight.grad.any()] == []
    assert all(weight.grad.isfinite().all() for weight in weights.values())


@every_kind
@pytest.mark.parametrize("output_layer", ["ours", "torch's"])
def test_a_captioner_with_scheduled_sampling_and_the_regulariser(kind, route, output_layer):
    decoder = toy_decoder(kind, dropout=0.1).train()
    if output_layer == "torch's":  # as in a user's decoder
        decoder.to_words = torch.nn.Linear(decoder.to_words.in_features, 12)
    objective = Objective(auto_encoder=AutoEncoderLoss(decoder, SentenceDecoder(12, 5)))

    def loss():
        prediction = decoder.predict(decoder.encode(IMAGES), CAPTIONS, 0.5)
        own = F.cross_entropy(prediction.logits, CAPTIONS.targets)
        return objective(own, prediction, CAPTIONS, 0)["loss"]

    assert_every_weight_learns(torch.nn.ModuleList([decoder, objective]), route, loss)


@every_kind
def test_a_captioner_in_self_critical_training(kind, route):
    decoder = toy_decoder(kind)

    def loss():
        drawn = sample(decoder, WORDS, decoder.encode(IMAGES), 2, 3, 5, with_greedy=True)
        return drawn.negative_log_prob.sum()

    assert_every_weight_learns(decoder, route, loss)


@pytest.mark.parametrize("reversed_and_tied", [False, True])
def test_the_auto_encoder(route, reversed_and_tied):
    torch.manual_seed(0)
    model = AutoEncoder(12, 8, reverse=reversed_and_tied, tied=reversed_and_tied)

    def loss():
        logits = model.decoder.predict(model.encode(CAPTIONS, END, 0.5), CAPTIONS, 0.5).logits
        return F.cross_entropy(logits, CAPTIONS.targets)

    assert_every_weight_learns(model, route, loss)


def test_the_classifier(route):
    torch.manual_seed(0)
    model = TopicClassifier(pooled=4, topics=3, widths=[16, 16], dropout=0.1)
    assert_every_weight_learns(model, route, lambda: model(torch.randn(8, 4)).float().square().sum())


def test_the_order_embeddings(route):
    torch.manual_seed(0)
    model = OrderEmbeddings(pooled=4, topics=3, words=12, width=8, word_width=6, absolute=False)

    def loss():
        images, topics = model.image(torch.randn(4, 4)), model.topic(torch.rand(4, 3))
        return order_losses(images, model.caption(CAPTIONS), topics, torch.arange(4), 0.05)["loss"]

    assert_every_weight_learns(model, route, loss)
