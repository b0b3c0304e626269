"""The packed pass, with its shared regions and late weight gradients, against one caption at a time."""

import pytest
import torch
import torch.nn.functional as F
from toy_models import (
    END,
    KINDS,
    gradients,
    pack,
    plain_matrices,
    toy_decoder,
    toy_features,
    toy_images,
)

from topicap.models import decoder as interface
from topicap.models.kernels.captions import ActiveCaptions, Captions

CAPTIONS = [[[3, 4, 0], [5, 0], [6, 7, 8, 9, 0]], [[2, 2, 2, 0]], [[0], [11, 10, 3, 4, 5, 0]]]
FEATURES = toy_features([4, 2, 5])
every_kind = pytest.mark.parametrize("kind", KINDS, ids="/".join)


def plain_loss(decoder, own_words):
    """Outside `predict` the loop layers are torch's own, and `plain_matrices` makes the rest so."""
    total = 0
    for image, captions in zip(FEATURES, CAPTIONS, strict=True):
        for caption in captions:
            memory, active = (
                decoder.encode(toy_images([image], torch.float64)),
                ActiveCaptions.full(1, 1, "cpu"),
            )
            state, word = decoder.start(memory, active), torch.tensor([END])
            for target in caption:
                step = decoder.step(memory, active, decoder.read(word), state)
                logits, state = decoder.logits(step.output), step.state
                total -= logits.log_softmax(1)[0, target]
                word = logits.argmax(1) if own_words else torch.tensor([target])
    return total


def fast_loss(decoder, sampling=0.0, dtype=torch.float64):
    captions = pack(CAPTIONS)
    prediction = decoder.predict(decoder.encode(toy_images(FEATURES, dtype)), captions, sampling)
    return F.cross_entropy(prediction.logits, captions.targets, reduction="sum")


def test_packing():
    packed = pack([[[5, 0], [6, 7, 0]], [[8]]])
    assert (packed.active.slots.tolist(), packed.active.image.tolist(), packed.batch_sizes) == (
        [1, 0, 2],
        [0, 0, 1],
        [3, 2, 1],
    )
    assert packed.inputs.tolist() == [END, END, END, 6, 5, 7]
    assert packed.targets.tolist() == [6, 5, 8, 7, 0, 0]
    assert packed.caption.tolist() == [0, 1, 2, 0, 1, 0]


@every_kind
@pytest.mark.parametrize("own_words", [False, True], ids=["true words", "scheduled sampling"])
def test_the_loss_and_every_gradient_equal_the_plain_ones(kind, own_words, monkeypatch):
    monkeypatch.setattr(interface, "draw", lambda logits: logits.argmax(1))
    decoder = toy_decoder(kind, sharpness=2).double()
    fast = fast_loss(decoder, sampling=float(own_words))
    plain_matrices(monkeypatch)
    plain = plain_loss(decoder, own_words)
    torch.testing.assert_close(fast, plain)
    torch.testing.assert_close(gradients(fast, decoder), gradients(plain, decoder))


def test_scheduled_sampling_replaces_its_share_of_the_words(monkeypatch):
    drawn = []
    monkeypatch.setattr(interface, "draw", lambda logits: drawn.append(len(logits)) or logits.argmax(1))
    decoder = toy_decoder(KINDS[0])
    decoder.predict(decoder.encode(toy_images(FEATURES[:1])), pack([[[3] * 21] * 200]), 0.25)
    assert sum(drawn) / (20 * 200) == pytest.approx(0.25, abs=0.02)


@every_kind
@pytest.mark.parametrize("sampling", [0.0, 1.0], ids=["true words", "scheduled sampling"])
def test_bf16_gradients_are_close_to_fp32(kind, sampling, monkeypatch):
    monkeypatch.setattr(interface, "draw", lambda logits: torch.arange(len(logits)))
    decoder = toy_decoder(kind)
    exact = gradients(fast_loss(decoder, sampling, torch.float32), decoder)
    with torch.autocast("cpu", torch.bfloat16):
        loss = fast_loss(decoder, sampling, torch.float32)
    short = gradients(loss, decoder)
    assert {gradient.dtype for gradient in short.values()} == {torch.float32}
    flat = [torch.cat([gradient.flatten() for gradient in found.values()]) for found in (exact, short)]
    assert 0 < (flat[0] - flat[1]).norm() / flat[0].norm() < 0.05


@every_kind
def test_no_value_is_read_back_during_a_pass(kind):
    """Reading one would make the host wait for a GPU. Tensors on the meta device have none to read."""
    meta = torch.device("meta")
    decoder, captions = toy_decoder(kind, dropout=0.5).train().to(meta), pack(CAPTIONS).to(meta)
    prediction = decoder.predict(decoder.encode(toy_images(FEATURES).to(meta)), captions, 0.5)
    loss = F.cross_entropy(prediction.logits, captions.targets)
    assert all(gradient.is_meta for gradient in gradients(loss, decoder).values())
    with pytest.raises(RuntimeError, match="meta"):
        loss.item()


def test_packed_captions_can_be_padded_for_a_decoder_that_trains_in_one_pass():
    captions = Captions.pack([[[5, 0], [6, 7, 0]], [[8]]], start=9)
    assert captions.padded(captions.inputs).tolist() == [[9, 6, 7], [9, 5, 0], [9, 0, 0]]
    assert torch.equal(captions.packed(captions.padded(captions.targets)), captions.targets)
