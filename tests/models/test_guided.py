"""The guided-attention paper's models against its equations, written out one number or step at a time."""

import pytest
import torch
from configs import config
from torch import nn
from toy_models import gradients, pack, toy_decoder, toy_features, toy_images

from topicap.models import order
from topicap.models.decoder import Sizes, build_decoder
from topicap.models.order import OrderProjection, all_violations, order_losses
from topicap.settings.load import load_settings


def similarity(x, y):
    return -sum(max(0 * o_x, o_y - o_x) ** 2 for o_x, o_y in zip(x, y, strict=True))  # eq. 5


def ranking(xs, ys, image, margin):
    total = 0
    for n, (x, y) in enumerate(zip(xs, ys, strict=True)):  # eq. 6
        for other in (m for m in range(len(xs)) if image[m] != image[n]):
            total += max(0, margin - similarity(x, y) + similarity(xs[other], y))
            total += max(0, margin - similarity(x, y) + similarity(x, ys[other]))
    return total


def test_equations_5_to_7():
    torch.manual_seed(0)
    given = nn.ParameterList([torch.randn(5, 4, dtype=torch.float64) / 3 for _ in range(3)])
    (i, c, t), image = given, [7, 7, 2, 3, 2]
    literal = (
        ranking(i, c, image, 0.05) + ranking(i, t, image, 0.05) + ranking(c, t, image, 0.05)
    ) / 5  # eq. 7
    fast = order_losses(i, c, t, torch.tensor(image), 0.05)["loss"]
    torch.testing.assert_close(fast, literal)
    torch.testing.assert_close(gradients(fast, given), gradients(literal, given))


def test_blocks_give_every_violation(monkeypatch):
    monkeypatch.setattr(order, "BLOCK", {"cpu": 100})
    upper, lower = torch.randn(11, 4), torch.randn(7, 4)
    literal = torch.tensor([[-similarity(x, y) for y in lower] for x in upper])
    torch.testing.assert_close(all_violations(upper, lower), literal)


@pytest.mark.parametrize("absolute", [False, True])
def test_embeddings_have_unit_length(absolute):
    embedded = OrderProjection(5, 8, absolute)(torch.randn(6, 5))
    torch.testing.assert_close(embedded.norm(dim=1), torch.ones(6))
    assert bool((embedded >= 0).all()) == absolute


def lstm(gates, c):
    i, f, g, o = gates.chunk(4)
    c = f.sigmoid() * c + i.sigmoid() * g.tanh()
    return o.sigmoid() * c.tanh(), c


@pytest.mark.parametrize("attention", ["additive", "none"])
@pytest.mark.parametrize("ordered", [True, False])
def test_equations_8_to_16(attention, ordered):
    model = toy_decoder(("guided", attention), sharpness=2, order_embeddings=ordered, mu=0.3)
    images, caption = toy_images(toy_features([5])), [4, 7, 0]
    pooled, topics = images.pooled[0], model.guide.classifier(images.pooled)[0].sigmoid()
    guidance = torch.cat([pooled, topics])
    if ordered:
        model.lam.set(0.8)
        o_i, o_t = model.guide.image.weight @ pooled, model.guide.topic.weight @ topics
        guidance = 0.8 * o_i / o_i.norm() + 0.2 * o_t / o_t.norm()  # eq. 2, 3 and 8
    i, g, o = model.guiding_gates(guidance).chunk(3)
    h_g, c = lstm(torch.cat([i, torch.randn(12), g, o]), torch.zeros(12))  # eq. 9
    h, expected = h_g, []
    for word in [0, *caption[:-1]]:
        x = torch.cat([model.embed_word[0].weight[word], model.embed_image(pooled)])
        w_input = torch.cat([model.word_gates.weight, model.image_gates.weight], 1)
        h, c = lstm(w_input @ x + model.core_lstm.gates(h), c)  # eq. 11
        mixed = z = model.w_g.weight @ h_g + model.w_c.weight @ h  # eq. 10
        if attention != "none":
            f, a = model.embed_region(images.regions[0]), model.attention
            alpha = torch.cat([a.score(torch.tanh(a.key(f_i) + a.query(z))) for f_i in f]).softmax(
                0
            )  # eq. 12
            spatial = sum(weight * f_i for weight, f_i in zip(alpha, f, strict=True))  # eq. 13
            w_x = torch.cat([model.w_x_word.weight, model.w_x_image.weight], 1)
            temporal = c.tanh() * torch.sigmoid(w_x @ x + model.w_x_word.bias + model.w_z(z))  # eq. 14
            mixed = z + 0.3 * spatial + 0.7 * temporal  # eq. 15
        expected.append(model.to_words(model.mlp[0](mixed).relu()))  # eq. 16
    prediction = model.train().predict(model.encode(images), pack([[caption]]))
    torch.testing.assert_close(prediction.logits, torch.stack(expected))


def test_attention_moves_from_word_to_word():
    model = toy_decoder(("guided", "additive"), sharpness=4)
    prediction = model.predict(model.encode(toy_images(toy_features([6]))), pack([[[4, 7, 9, 0]]]))
    weights = prediction.attention
    assert weights.diff(dim=0).abs().sum(1).min() > 0.05


def test_the_parameter_count_in_the_docs():
    guide = {"classifier": {"pooled": 2048, "topics": 80, "widths": [1024, 512, 256, 256], "dropout": 0}}
    guide["order"] = {"pooled": 2048, "topics": 80, "width": 1024, "absolute": False}
    with torch.device("meta"):
        model = build_decoder(
            load_settings(config()).recipes["guided"].architecture, Sizes(9488, 2048, 2048, guide)
        )
    counts = [
        sum(p.numel() for p in model.parameters() if p.requires_grad == learned) for learned in (True, False)
    ]
    assert counts == [19_501_074, 5_019_728]
