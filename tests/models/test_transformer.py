import pytest
import torch
from torch import nn
from toy_models import END, encode, gradients, pack, toy_decoder, toy_features, toy_images

from topicap.models.transformer import sinusoids

CAPTIONS = [[[3, 4, 5, 2, END], [6, END]], [[7, 7, 8, END]], [[2, END], [9, 3, 3, 4, 5, 6, END]]]


@pytest.mark.parametrize("attention", ["multi-head", "multi-head-clta", "additive"])
def test_steps_with_the_cache_equal_the_one_pass(attention):
    decoder, features = toy_decoder(("transformer", attention), sharpness=2).double(), toy_features([3, 5, 2])
    one_pass = decoder(encode(decoder, features), pack(CAPTIONS))
    by_steps = decoder._step_through(encode(decoder, features), pack(CAPTIONS), 0.0)
    torch.testing.assert_close(by_steps._asdict(), one_pass._asdict())
    torch.testing.assert_close(
        *(gradients(found.logits.square().sum(), decoder) for found in (by_steps, one_pass))
    )
    assert (one_pass.topics is not None) == attention.endswith("clta")


def test_it_equals_torchs_own_transformer():
    ours, images = toy_decoder(("transformer", "multi-head"), sharpness=2), toy_images(toy_features([4]))
    theirs = nn.Transformer(12, 3, 1, 2, 10, 0.0, batch_first=True, norm_first=True).eval()

    def same(layer, other):
        layer.load_state_dict(other.state_dict())

    for mine, layer in [
        *zip(ours.encoder, theirs.encoder.layers, strict=True),
        *zip(ours.layers, theirs.decoder.layers, strict=True),
    ]:
        projections = {layer.self_attn: ([mine.query_key_value[1]], mine.from_self)}
        if hasattr(mine, "attention"):
            projections[layer.multihead_attn] = (
                [mine.attention.query[1], mine.attention.key_and_value],
                mine.from_image,
            )
        for attention, (inputs, output) in projections.items():
            attention.in_proj_weight.data = torch.cat([part.weight for part in inputs])
            attention.in_proj_bias.data = torch.cat([part.bias for part in inputs])
            same(attention.out_proj, output)
        same(layer.linear1, mine.feed_forward[1])
        same(layer.linear2, mine.feed_forward[4])
    captions = pack([[[3, 4, 5, 2, END]]])
    words = ours.read(captions.inputs) + sinusoids(torch.arange(5), 12) + ours.embed_pooled(images.pooled)
    output = theirs(
        ours.embed_region(images.regions), words[None], tgt_mask=theirs.generate_square_subsequent_mask(5)
    )
    torch.testing.assert_close(
        ours(ours.encode(images), captions).logits, ours.to_words(output[0]), atol=1e-4, rtol=0
    )
