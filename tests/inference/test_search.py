import itertools
import math
from collections import Counter
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from toy_models import (
    END,
    KINDS,
    UNKNOWN,
    WORDS,
    best_beams,
    encode,
    next_words,
    toy_decoder,
    toy_features,
    toy_images,
)

from topicap.inference.search import beam_search, greedy, sample
from topicap.inference.settings import SearchSettings
from topicap.models.decoder import Step, StepDecoder
from topicap.models.kernels.ops import draw

every_kind = pytest.mark.parametrize("kind", KINDS, ids="/".join)


def plain_beam_search(decoder, image, beam, max_words):
    """The textbook search, with nothing batched and nothing dropped early."""
    live, finished = [(0.0, ())], []
    for _ in range(max_words):
        options = [
            (score + log_probability, (*prefix, word))
            for score, prefix in live
            for word, log_probability in enumerate(next_words(decoder, image, prefix))
            if word != UNKNOWN and (prefix or word != END)
        ]
        kept = sorted(options, reverse=True)[:beam]
        finished += [(score, words[:-1]) for score, words in kept if words[-1] == END]
        live = [(score, words) for score, words in kept if words[-1] != END]
    return list(max(finished + live)[1])


@every_kind
def test_beam_one_is_greedy(kind):
    lengths = set()
    for seed in range(6):
        decoder = toy_decoder(kind, words=6, seed=seed, sharpness=5)
        memory = encode(decoder, toy_features([3, 5, 1, 4] * 3))
        captions = greedy(decoder, WORDS, memory, 12, 7)
        assert best_beams(decoder, WORDS, memory, 12, 1, 7) == captions
        lengths.update(map(len, captions))
    assert len(lengths) > 2


@every_kind
def test_a_wide_beam_is_exhaustive_search(kind):
    words, most, beat_greedy = (2, 3, 4), 3, 0
    for seed in range(4):
        decoder, features = toy_decoder(kind, words=5, seed=seed, sharpness=4), toy_features([3, 2, 4], seed)
        captions = [c for length in range(1, most + 1) for c in itertools.product(words, repeat=length)]
        best = []
        for image in features:
            after = {
                prefix: next_words(decoder, image, prefix) for prefix in [(), *captions] if len(prefix) < most
            }
            scores = [sum(after[c[:at]][word] for at, word in enumerate((*c, END)[:most])) for c in captions]
            best.append(list(max(zip(scores, captions, strict=True))[1]))
        memory = encode(decoder, features)
        assert best_beams(decoder, WORDS, memory, 3, 64, most) == best
        beat_greedy += greedy(decoder, WORDS, memory, 3, most) != best
    assert beat_greedy


@every_kind
@pytest.mark.parametrize("beam", [2, 3])
def test_a_narrow_beam_is_the_textbook_search(kind, beam):
    decoder, features = toy_decoder(kind, words=7, seed=beam, sharpness=5), toy_features([3, 2, 4, 4])
    expected = [plain_beam_search(decoder, image, beam, 5) for image in features]
    assert best_beams(decoder, WORDS, encode(decoder, features), 4, beam, 5) == expected


@given(
    st.sampled_from(KINDS),
    st.lists(st.integers(1, 6), min_size=2, max_size=5),
    st.integers(1, 4),
    st.integers(0, 99),
)
def test_a_caption_does_not_depend_on_its_batch_or_its_padding(kind, region_counts, beam, seed):
    decoder, features = toy_decoder(kind, seed=seed, sharpness=5).double(), toy_features(region_counts, seed)
    images = toy_images(features, torch.float64)
    if images.mask is not None:
        images.regions[~images.mask] = 100.0
    together = decoder.encode(images)
    alone = [encode(decoder, [image]) for image in features]
    assert best_beams(decoder, WORDS, together, len(alone), beam, 6) == [
        best_beams(decoder, WORDS, m, 1, beam, 6)[0] for m in alone
    ]
    assert greedy(decoder, WORDS, together, len(alone), 6) == [
        greedy(decoder, WORDS, m, 1, 6)[0] for m in alone
    ]


@every_kind
@pytest.mark.parametrize("beam", [1, 2, 5, 40])
@pytest.mark.parametrize(("end_bias", "length"), [(-math.inf, 9), (-1e4, 9), (50, 1)])
def test_captions_have_one_word_to_the_most_and_none_unknown(kind, beam, end_bias, length):
    decoder = toy_decoder(kind)
    decoder.to_words.bias.data[[END, UNKNOWN]] = torch.tensor([end_bias, 20.0])
    memory = encode(decoder, toy_features([3, 2]))
    for caption in (
        best_beams(decoder, WORDS, memory, 2, beam, 9)
        + greedy(decoder, WORDS, memory, 2, 9)
        + sample(decoder, WORDS, memory, 2, 3, 9).captions
    ):
        assert len(caption) == length and UNKNOWN not in caption


def test_draws_follow_the_softmax():
    torch.manual_seed(0)
    probabilities = torch.tensor([0.0, 0.1, 0.0, 0.6, 0.3, 0.0])
    counts = torch.bincount(draw(probabilities.log().expand(20_000, -1)), minlength=6)
    assert torch.equal(counts == 0, probabilities == 0)
    torch.testing.assert_close(counts / 20_000, probabilities, atol=0.01, rtol=0)


def test_samples_follow_their_own_image():
    decoder, features = toy_decoder(KINDS[0], words=5, sharpness=6), toy_features([3, 2])
    captions = sample(decoder, WORDS, encode(decoder, features), 2, 4000, 2).captions
    for index, image in enumerate(features):
        firsts = Counter(caption[0] for caption in captions[4000 * index : 4000 * (index + 1)])
        expected = torch.tensor(next_words(decoder, image, ())[2:]).softmax(0).tolist()
        assert [firsts[word] / 4000 for word in (2, 3, 4)] == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("kind", KINDS, ids="/".join)
def test_the_greedy_captions_that_ride_with_samples_are_those_of_a_pass_of_their_own(kind):
    decoder = toy_decoder(kind, 9, sharpness=4).eval()
    memory = decoder.encode(toy_images(toy_features([3, 2, 4])))
    drawn = sample(decoder, WORDS, memory, 3, 2, 6, with_greedy=True)
    assert (
        drawn.greedy == greedy(decoder, WORDS, memory, 3, 6)
        and len(drawn.captions) == len(drawn.negative_log_prob) == 6
    )


def test_the_special_tokens_are_the_tokenizers_own():
    """The same model with its words renumbered, so that start and end differ and no word is unknown."""
    decoder, features = toy_decoder(KINDS[0], words=7, seed=2, sharpness=5), toy_features([3, 2, 4, 4] * 2)
    decoder.to_words.bias.data[UNKNOWN] = -1e4
    memory = encode(decoder, features)
    expected = [greedy(decoder, WORDS, memory, 8, 6), best_beams(decoder, WORDS, memory, 8, 3, 6)]
    for weights in decoder.to_words.parameters():
        weights.data = weights.data.roll(-1, 0)
    embedding = decoder.embed_word[0].weight
    embedding.data = embedding.data[[0, *range(2, 7), 1]]
    other = SimpleNamespace(start=0, end=6, unknown=None)
    found = [greedy(decoder, other, memory, 8, 6), best_beams(decoder, other, memory, 8, 3, 6)]
    assert found == [[[word - 1 for word in caption] for caption in captions] for captions in expected]
    assert len({len(caption) for captions in found for caption in captions}) > 1


def test_a_search_that_is_not_exhaustive_does_not_pad_a_caption_to_raise_its_mean():
    class Padding(StepDecoder):
        """After the first word it probably ends. If it writes word 3 instead, it repeats that for ever."""

        def __init__(self):
            super().__init__()
            following = [[0, 0, 1, 0, 0], [0.2] * 5, [0.7, 0, 0, 0.3, 0], [0, 0, 0, 1, 0], [0.2] * 5]
            self.table, self.to_words = torch.nn.Parameter(torch.tensor(following).log()), torch.nn.Identity()

        def start(self, memory, active):
            return ()

        def read(self, words):
            return self.table[words]

        def step(self, memory, active, word, state):
            return Step(word, ())

    parts = Padding(), WORDS, None, 1, 8, 30, SearchSettings(length_penalty=1.0)
    assert beam_search(*parts)[0][0].words == [2] + [3] * 29
    assert beam_search(*parts, exhaustive=False)[0][0].words == [2]
