"""The baselines against their descriptions, written out with torch's own layers for one caption."""

import pytest
import torch
import torch.nn.functional as F
from configs import config
from torch import nn
from toy_models import pack, toy_decoder, toy_features, toy_images

from topicap.models.decoder import Sizes, build_decoder
from topicap.settings.load import load_settings

CAPTION = [4, 7, 2, 0]


@pytest.mark.parametrize(("recipe", "published"), [("updown", 52_125_025), ("aoanet", 85_562_640)])
def test_parameter_counts_at_the_papers_sizes(recipe, published):
    with torch.device("meta"):
        decoder = build_decoder(load_settings(config()).recipes[recipe].architecture, Sizes(9488, 2048, 2048))
    assert sum(parameter.numel() for parameter in decoder.parameters()) == pytest.approx(published, rel=0.001)


def torch_cell(cell, *known):
    """`nn.LSTMCell` with the same weights; its input is the cell's, then those of `known`."""
    width = cell.gates.out_features // 4
    from_input = torch.cat([cell.gates.weight[:, :-width], *(part.weight for part in known)], 1)
    plain = nn.LSTMCell(from_input.shape[1], width)
    plain.load_state_dict(
        {
            "weight_ih": from_input,
            "weight_hh": cell.gates.weight[:, -width:],
            "bias_ih": cell.gates.bias,
            "bias_hh": torch.zeros(4 * width),
        }
    )
    return plain


def our_logits(decoder, images):
    return decoder.predict(decoder.encode(images), pack([[CAPTION]])).logits


def test_updown():
    model, images = toy_decoder(("updown", "additive"), sharpness=2), toy_images(toy_features([5]))
    first, second = (
        torch_cell(model.attention_lstm, model.mean_gates, model.word_gates),
        torch_cell(model.language_lstm),
    )
    v, mean, attention = (
        model.embed_region(images.regions[0]),
        model.embed_mean(images.regions[0].mean(0)),
        model.attention,
    )
    h1 = c1 = h2 = c2 = torch.zeros(12)
    expected = []
    for word in [0, *CAPTION[:-1]]:
        h1, c1 = first(torch.cat([h2, mean, model.embed_word[0].weight[word].relu()]), (h1, c1))
        a = torch.cat(
            [attention.score(torch.tanh(attention.key(region) + attention.query(h1))) for region in v]
        )
        h2, c2 = second(torch.cat([a.softmax(0) @ v, h1]), (h2, c2))
        expected.append(model.to_words(h2))
    torch.testing.assert_close(our_logits(model, images), torch.stack(expected))


def dot_product_attention(query, keys, values, heads=3):
    parts = zip(query.chunk(heads), keys.chunk(heads, 1), values.chunk(heads, 1), strict=True)
    return torch.cat([(k @ q / len(q) ** 0.5).softmax(0) @ v for q, k, v in parts])


def test_aoanet():
    model, images = toy_decoder(("aoanet", "multi-head"), sharpness=2), toy_images(toy_features([5]))
    v = model.embed_region(images.regions[0])
    for layer in model.refiner:
        normed = layer.norm(v)
        queries, keys, values = layer.query_key_value(normed).chunk(3, 1)
        attended = torch.stack([dot_product_attention(query, keys, values) for query in queries])
        v = v + F.glu(layer.on_attention[1](torch.cat([attended, normed], 1)))
    v = model.norm(v)
    lstm, (keys, values) = (
        torch_cell(model.lstm, model.word_gates),
        model.attention.key_and_value(v).chunk(2, 1),
    )
    h = c = context = torch.zeros(12)
    expected = []
    for word in [0, *CAPTION[:-1]]:
        h, c = lstm(torch.cat([v.mean(0) + context, model.embed_word[0].weight[word].relu()]), (h, c))
        attended = dot_product_attention(model.attention.query(h), keys, values)
        information, gate = model.on_attention[0](torch.cat([attended, h])).chunk(2)
        context = information * gate.sigmoid()
        expected.append(model.to_words(context))
    torch.testing.assert_close(our_logits(model, images), torch.stack(expected))
