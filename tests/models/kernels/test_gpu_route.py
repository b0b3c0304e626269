"""The GPU's route against the CPU's, which other tests hold to the literal equations."""

from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from toy_models import KINDS, WORDS, best_beams, gradients, pack, toy_decoder, toy_features, toy_images

from benchmarks.launches import as_on_a_gpu, count
from topicap.inference import search
from topicap.models import decoder as interface
from topicap.models.sae import SentenceDecoder
from topicap.training.losses import AutoEncoderLoss, Objective, TopicKL

CAPTIONS = [[[3, 4, 0], [5, 0], [6, 7, 8, 9, 0]], [[2, 2, 2, 0]], [[0], [11, 10, 3, 4, 5, 0]]]
IMAGES = toy_images(toy_features([4, 2, 5]), torch.float64)
CPU = torch.device("cpu")
every_kind = pytest.mark.parametrize("kind", KINDS, ids="/".join)


def on_both_routes(work):
    expected = work()
    with as_on_a_gpu():
        return work(), expected


@every_kind
@pytest.mark.parametrize("sampling", [0.0, 1.0], ids=["true words", "scheduled sampling"])
def test_predictions_and_gradients_are_the_same(kind, sampling, monkeypatch):
    monkeypatch.setattr(interface, "draw", lambda logits: logits.argmax(1))
    decoder = toy_decoder(kind, sharpness=2)
    terms = {"kl": (TopicKL(), 0.1)} if "clta" in kind[1] else {}
    objective = Objective(terms, AutoEncoderLoss(decoder, SentenceDecoder(12, 5)))
    both = torch.nn.ModuleList([decoder, objective]).double()
    prior = torch.rand(6, 4, dtype=torch.float64).softmax(1) if "clta" in kind[1] else None

    def work():
        captions = pack(CAPTIONS)
        prediction = decoder.predict(decoder.encode(IMAGES), captions, sampling)
        own = F.cross_entropy(prediction.logits, captions.targets)
        loss = objective(own, prediction, replace(captions, topic_prior=prior), 0)["loss"]
        return [part for part in prediction if part is not None], gradients(loss, both)

    torch.testing.assert_close(*on_both_routes(work))


@every_kind
@pytest.mark.parametrize("beam", [1, 3])
def test_captions_are_the_same(kind, beam):
    lengths = set()
    for seed in range(6):
        decoder = toy_decoder(kind, words=6, seed=seed, sharpness=5).double()

        def work(decoder=decoder):
            memory = decoder.encode(IMAGES)
            if beam == 1:
                return search.greedy(decoder, WORDS, memory, 3, 7)
            return best_beams(decoder, WORDS, memory, 3, beam, 7)

        found, expected = on_both_routes(work)
        assert found == expected
        lengths.update(map(len, found))
    assert len(lengths) > 1


@every_kind
def test_a_samples_probability_stops_at_its_end_token(kind):
    decoder = toy_decoder(kind, words=5, sharpness=2).double()
    with as_on_a_gpu():
        drawn = search.sample(decoder, WORDS, decoder.encode(IMAGES), 3, 4, 6, with_greedy=True)
        found = gradients(drawn.negative_log_prob.sum(), decoder)
    assert len(set(map(len, drawn.captions))) > 2
    written = [[*words, WORDS.end][:6] for words in drawn.captions]
    captions = pack([written[first : first + 4] for first in (0, 4, 8)])
    logits = decoder.predict(decoder.encode(IMAGES), captions).logits.clone()
    logits[:, WORDS.unknown] = logits[:12, WORDS.end] = -torch.inf
    expected = captions.sum_per_caption(F.cross_entropy(logits, captions.targets, reduction="none"))
    torch.testing.assert_close(drawn.negative_log_prob[captions.active.slots], expected)
    torch.testing.assert_close(found, gradients(expected.sum(), decoder))


@every_kind
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_real_gpu_gives_the_cpus_loss_gradients_and_captions(kind):
    def results(device):
        decoder = toy_decoder(kind, sharpness=2)
        objective = Objective(auto_encoder=AutoEncoderLoss(decoder, SentenceDecoder(12, 5)))
        both = torch.nn.ModuleList([decoder, objective]).to(device)
        captions, memory = pack(CAPTIONS).to(device), decoder.encode(IMAGES.to(device))
        prediction = decoder.predict(memory, captions)
        own = F.cross_entropy(prediction.logits, captions.targets)
        loss = objective(own, prediction, captions, 0)["loss"]
        found = {name: gradient.cpu() for name, gradient in gradients(loss, both).items()}
        return loss.cpu(), found, best_beams(decoder, WORDS, memory, 3, 3, 7)

    torch.testing.assert_close(results(torch.device("cuda")), results(CPU), atol=1e-4, rtol=1e-3)


def test_the_counter_counts_kernels_and_waits_but_not_views():
    values = torch.ones(4)

    def work():
        positive = (values.view(2, 2).T + 1) > 0  # two kernels
        return positive.any().item(), positive.tolist(), values[positive[0, :1].expand(4)]

    assert count(work, CPU) == (4, 3)
