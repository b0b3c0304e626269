"""CLTA and the loss of equation 13 against the paper's equations, written out number by number."""

from dataclasses import replace

import pytest
import torch
from torch import nn
from toy_models import END, gradients, pack, toy_decoder, toy_features, toy_images

from topicap.models.clta import CLTA, MultiHeadCLTA
from topicap.models.kernels.captions import ActiveCaptions
from topicap.models.sae import SentenceDecoder
from topicap.models.settings import model_settings
from topicap.training.losses import AutoEncoderLoss, Objective, TopicKL
from topicap.training.settings import RegulariserSettings


def literal_head(h, v, w_sc, w_hc, w_sr, w_hr):
    """One query and one image's real regions -> the weights α, and P_L."""
    R, C = len(v), w_sc.shape[1]
    q = [v[i] @ w_sc + h @ w_hc for i in range(R)]  # eq. 5
    topic = [
        [q[i][c].exp() / sum(q[i][k].exp() for k in range(C)) for c in range(C)] for i in range(R)
    ]  # eq. 6
    r = [v[i] @ w_sr + h @ w_hr for i in range(R)]  # eq. 7
    region = [
        [r[i][c].exp() / sum(r[k][c].exp() for k in range(R)) for c in range(C)] for i in range(R)
    ]  # eq. 8
    alpha = [sum(region[i][c] * topic[i][c] for c in range(C)) for i in range(R)]  # eq. 4
    return torch.stack(alpha), torch.stack([sum(topic[i][c] for i in range(R)) / R for c in range(C)])


def literal_attention(module, h, v, w_hr):
    keys = values = v
    if isinstance(module, MultiHeadCLTA):
        h, (keys, values) = module.query(h), module.key_and_value(v).chunk(2, 1)
    vectors, alphas, topics = [], [], []
    for n, (query, key, value) in enumerate(
        zip(*(x.chunk(module.heads, -1) for x in (h, keys, values)), strict=True)
    ):
        alpha, p_l = literal_head(query, key, module.w_sc[n], module.w_hc[n], module.w_sr[n], w_hr[n])
        alpha = alpha / alpha.sum() if module.normalize else alpha
        vectors.append(sum(a * region for a, region in zip(alpha, value, strict=True)))  # eq. 1
        alphas.append(alpha)
        topics.append(p_l)
    return torch.cat(vectors), sum(alphas) / module.heads, sum(topics) / module.heads


def clta(kind, **changes):
    torch.manual_seed(0)
    settings = {"width": 6, "word_width": 2, "dropout": 0, "heads": 3, "topics": 4} | changes
    return kind(model_settings({"decoder": "updown", "attention": "multi-head-clta"} | settings)).eval()


@pytest.mark.parametrize("kind", [CLTA, MultiHeadCLTA])
@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("counts", [[4, 4], [2, 4]], ids=["full", "padded"])
def test_values_and_gradients_equal_the_literal_equations(kind, normalize, counts):
    module = clta(kind, normalize=normalize).double()
    given = nn.ParameterDict({"queries": 2 * torch.randn(3, 6), "regions": 2 * torch.randn(2, 4, 6)}).double()
    w_hr = torch.randn_like(module.w_hc, requires_grad=True)
    mask = None if min(counts) == 4 else torch.arange(4) < torch.tensor(counts)[:, None]
    active = ActiveCaptions(torch.tensor([3, 0, 2]), images=2, per_image=2)

    fast = module(given["queries"], active, module.prepare(given["regions"], mask))
    each = [
        literal_attention(module, h, given["regions"][image, : counts[image]], w_hr)
        for h, image in zip(given["queries"], [1, 0, 1], strict=True)
    ]
    literal = [nn.utils.rnn.pad_sequence(list(part), batch_first=True) for part in zip(*each, strict=True)]
    torch.testing.assert_close(list(fast), literal)
    assert torch.allclose(fast.weights.sum(1), torch.ones(3).double()) == normalize

    probes = [torch.randn_like(part) for part in literal]
    losses = [
        sum((part * probe).sum() for part, probe in zip(parts, probes, strict=True))
        for parts in (fast, literal)
    ]
    assert (
        torch.autograd.grad(losses[1], w_hr, retain_graph=True)[0].abs().max() < 1e-12
    )  # so W_hr is left out
    everything = nn.ModuleList([module, given])
    torch.testing.assert_close(gradients(losses[0], everything), gradients(losses[1], everything))


def test_scores_far_apart_stay_finite():
    module, query, regions = clta(CLTA), 500 * torch.randn(2, 6), 500 * torch.randn(1, 5, 6)
    attended = module(query, ActiveCaptions.full(1, 2, "cpu"), module.prepare(regions, None))
    torch.testing.assert_close(attended.topics.sum(1), torch.ones(2))
    assert all(
        g.isfinite().all()
        for g in gradients(attended.vector.sum() + attended.topics.square().sum(), module).values()
    )


CAPTIONS = [[[3, 4, END], [6, 7, 8, 9, END]], [[2, END]]]
FEATURES = toy_features([3, 2])


def literal_loss(decoder, branch, state, prior, lam, gamma):
    """Equation 13, one caption and one word at a time, with torch's own GRU cell."""
    sae, gru = branch.decoder, nn.GRUCell(5, 5)
    weights = {"weight_ih": sae.word_gates.weight, "bias_ih": sae.word_gates.bias}
    weights |= {"weight_hh": sae.state_gates.weight, "bias_hh": sae.state_gates.bias}
    lstm_loss, sae_loss, divergences = [], [], []
    for image, captions, objective in zip(FEATURES, CAPTIONS, prior, strict=True):
        for caption, q_t in zip(captions, objective, strict=False):
            memory, active = (
                decoder.encode(toy_images([image], torch.float64)),
                ActiveCaptions.full(1, 1, "cpu"),
            )
            pairs = list(zip(torch.tensor([END, *caption[:-1]])[:, None], caption, strict=True))
            steps, carried = [], decoder.start(memory, active)
            for word, target in pairs:
                steps.append(decoder.step(memory, active, decoder.read(word), carried))
                carried = steps[-1].state
                lstm_loss.append(-decoder.logits(steps[-1].output)[0].log_softmax(0)[target])
            average = sum(step.attended.topics[0] for step in steps) / len(steps)  # eq. 9
            divergences.append(sum(p * torch.log(p / q) for p, q in zip(average, q_t, strict=True)))  # eq. 10

            h = branch.bridge(steps[0 if state == "first" else -1].hidden)
            for word, target in pairs:
                x = sae.embed_word.affine(
                    torch.cat([decoder.embed_word(word), sae.embed_word.pretrained(word)], 1)
                )
                h = torch.func.functional_call(gru, weights, (x, h))
                sae_loss.append(-sae.to_words(h)[0].log_softmax(0)[target])
    lstm, rewritten, kl = (torch.stack(terms).mean() for terms in (lstm_loss, sae_loss, divergences))
    return lam * lstm + (1 - lam) * rewritten + gamma * kl


@pytest.mark.parametrize("kind", [("updown", "clta"), ("aoanet", "multi-head-clta")], ids="/".join)
@pytest.mark.parametrize("state", ["first", "last"])
@pytest.mark.parametrize("frozen", [False, True], ids=["fine-tuned", "frozen"])
def test_equation_13(kind, state, frozen):
    decoder = toy_decoder(kind, sharpness=2)
    branch = AutoEncoderLoss(decoder, SentenceDecoder(12, 5), RegulariserSettings(state=state, frozen=frozen))
    nn.init.normal_(branch.decoder.embed_word.affine.weight)
    objective = Objective({"kl": (TopicKL(), 0.1)}, branch)
    everything, prior = nn.ModuleList([decoder, objective]).double(), torch.randn(2, 2, 4).double().softmax(2)

    captions = pack(CAPTIONS)
    prediction = decoder.predict(decoder.encode(toy_images(FEATURES, torch.float64)), captions)
    own = nn.functional.cross_entropy(prediction.logits, captions.targets)
    captions = replace(captions, topic_prior=captions.active.from_grid(prior))
    fast = objective(own, prediction, captions, epoch=5)["loss"]
    literal = literal_loss(decoder, branch, state, prior, lam=0.77, gamma=0.1)
    torch.testing.assert_close(fast, literal)
    torch.testing.assert_close(gradients(fast, everything), gradients(literal, everything))


def test_lambda_rises_every_five_epochs_to_its_limit():
    assert [RegulariserSettings().lam(epoch) for epoch in (0, 4, 5, 10, 15, 29)] == pytest.approx(
        [0.7, 0.7, 0.77, 0.847, 0.9, 0.9]
    )


@pytest.mark.parametrize(
    ("kind", "first_step_differs"), [(("updown", "clta"), True), (("aoanet", "multi-head-clta"), False)]
)
def test_topics_join_the_lstm_at_once_in_updown_and_at_the_next_step_in_aoanet(kind, first_step_differs):
    decoder = toy_decoder(kind)
    memory, captions = decoder.encode(toy_images(FEATURES)), pack(CAPTIONS)
    before = decoder.predict(memory, captions)
    decoder.attention.register_forward_hook(lambda _, __, out: out._replace(topics=out.topics + 1))
    after = decoder.predict(memory, captions)
    by_step = (prediction.logits.split(captions.batch_sizes) for prediction in (before, after))
    differs = list(map(lambda a, b: not torch.equal(a, b), *by_step))
    assert differs[:2] == [first_step_differs, True]
