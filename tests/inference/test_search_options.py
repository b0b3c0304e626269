"""Each option of the searches, against exhaustive search or its definition, on a tiny vocabulary."""

import itertools
import math
from collections import Counter
from contextlib import nullcontext
from functools import cache

import pytest
import torch
from toy_models import END, UNKNOWN, WORDS, encode, next_words, toy_decoder, toy_features

from topicap.inference.search import beam_search, greedy, truncated, word_by_word
from topicap.inference.settings import SearchSettings
from topicap.models.kernels.route import gpu_route

MOST, VOCABULARY = 4, (2, 3, 4)
FEATURES = toy_features([3, 2, 4])
DECODER = toy_decoder(("transformer", "multi-head"), words=5, sharpness=2)
CAPTIONS = [c for length in range(1, MOST + 1) for c in itertools.product(VOCABULARY, repeat=length)]
both_routes = pytest.mark.parametrize("route", [nullcontext, gpu_route], ids=["cpu", "gpu"])


@cache
def after(image, prefix):
    return next_words(DECODER, FEATURES[image], prefix)


def log_probability(image, caption):
    return sum(after(image, tuple(caption[:at]))[word] for at, word in enumerate((*caption, END)[:MOST]))


def repeats(caption, size):
    ngrams = [tuple(caption[at : at + size]) for at in range(len(caption) - size + 1)]
    return len(set(ngrams)) < len(ngrams)


def beams(beam, count=1, **options):
    return beam_search(
        DECODER, WORDS, encode(DECODER, FEATURES), 3, beam, MOST, SearchSettings(**options), count
    )


def drawn(count=1, images=slice(3), image_seeds=None, **options):
    features = FEATURES[images]
    memory = encode(DECODER, features)
    return word_by_word(
        DECODER, WORDS, memory, len(features), MOST, SearchSettings(**options), count, image_seeds
    )


@both_routes
@pytest.mark.parametrize("count", [1, 5])
@pytest.mark.parametrize(("penalty", "size"), [(0, None), (0.7, None), (2, None), (2, 1), (2, 2), (1, 3)])
def test_a_wide_beam_gives_the_exhaustive_ranking_with_its_probabilities(route, count, penalty, size):
    with route():
        found = beams(128, count, length_penalty=penalty, no_repeat_ngram=size)
    allowed = [caption for caption in CAPTIONS if not (size and repeats(caption, size))]
    for image, own in enumerate(found):
        ranked = sorted(allowed, key=lambda c: -log_probability(image, c) / min(len(c) + 1, MOST) ** penalty)[
            :count
        ]
        assert [tuple(one.words) for one in own] == ranked
        assert [one.log_probability for one in own] == pytest.approx(
            [log_probability(image, c) for c in ranked], abs=1e-4
        )


def test_the_options_change_these_captions():
    """Or else the test above would prove nothing."""
    plain, long, blocked = (
        beams(128),
        beams(128, length_penalty=2),
        beams(128, length_penalty=2, no_repeat_ngram=1),
    )
    assert len({str([own[0].words for own in found]) for found in (plain, long, blocked)}) == 3


@pytest.mark.parametrize("size", [None, 1, 2])
def test_greedy_takes_the_likeliest_word_that_repeats_nothing(size):
    for image, (found,) in enumerate(drawn(no_repeat_ngram=size)):
        caption = ()
        while len(caption) < MOST and END not in caption:
            allowed = [w for w in VOCABULARY if not (size and repeats((*caption, w), size))] + [END] * bool(
                caption
            )
            caption += (max(allowed, key=after(image, caption).__getitem__),)
        assert found.words == [word for word in caption if word != END]
        assert found.log_probability == pytest.approx(log_probability(image, found.words), abs=1e-4)


def textbook_diverse_beams(image, groups, width, diversity):
    live, finished = [[(0.0, ())] for _ in range(groups)], [[] for _ in range(groups)]
    for _ in range(MOST):
        taken = Counter()
        for group in range(groups):
            options = [
                (score + own, (*prefix, word))
                for score, prefix in live[group]
                for word, own in enumerate(after(image, prefix))
                if word != UNKNOWN and (prefix or word != END)
            ]
            kept = sorted(options, key=lambda option: diversity * taken[option[1][-1]] - option[0])[:width]
            taken.update(words[-1] for _, words in kept)
            finished[group] += [(score, words[:-1]) for score, words in kept if words[-1] == END]
            live[group] = [(score, words) for score, words in kept if words[-1] != END]
    winners = sorted((max(done + going) for done, going in zip(finished, live, strict=True)), reverse=True)
    return list(dict.fromkeys(words for _, words in winners))


@both_routes
@pytest.mark.parametrize(
    ("groups", "width", "diversity"), [(3, 1, 0.0), (3, 1, 1.0), (3, 1, 50.0), (2, 2, 1.5)]
)
def test_diverse_beams_are_the_textbooks(route, groups, width, diversity):
    with route():
        found = beams(groups * width, groups, groups=groups, diversity=diversity)
    for image, own in enumerate(found):
        expected = textbook_diverse_beams(image, groups, width, diversity)
        assert [tuple(one.words) for one in own][: len(expected)] == expected
        assert diversity < 50 or len({one.words[0] for one in own}) == groups


@pytest.mark.parametrize(
    "options",
    [
        {"top_k": 2},
        {"top_p": 0.6},
        {"top_p": 1, "temperature": 3},
        {"top_k": 2, "top_p": 0.5, "temperature": 2},
    ],
)
def test_samples_follow_the_truncated_distribution(options):
    for image, own in enumerate(drawn(3000, **options)):
        weights = {w: math.exp(after(image, ())[w] / options.get("temperature", 1)) for w in VOCABULARY}
        likeliest = sorted(weights, key=weights.get, reverse=True)[: options.get("top_k")]
        kept = []
        while sum(map(weights.get, kept)) < options.get("top_p", 1) * sum(map(weights.get, likeliest)):
            kept.append(likeliest[len(kept)])
        firsts = Counter(one.words[0] for one in own)
        assert firsts.keys() == set(kept)
        assert [firsts[w] / 3000 for w in kept] == pytest.approx(
            [weights[w] / sum(map(weights.get, kept)) for w in kept], abs=0.03
        )
        assert own[0].log_probability == pytest.approx(log_probability(image, own[0].words), abs=1e-4)


def test_samples_follow_from_the_seed_whatever_the_batch_and_leave_torchs_generator_alone():
    def words(found):
        return [[one.words for one in own] for own in found]

    state = torch.get_rng_state()
    together = words(drawn(8, top_p=1, seed=5))
    assert together == words(
        drawn(8, slice(1), top_p=1, seed=5) + drawn(8, slice(1, 3), [1, 2], top_p=1, seed=5)
    )
    assert together != words(drawn(8, top_p=1, seed=6)) and torch.equal(state, torch.get_rng_state())
    assert [own[0].words for own in drawn(top_k=1)] == greedy(
        DECODER, WORDS, encode(DECODER, FEATURES), 3, MOST
    )


EXTREMES = [
    {"top_k": 1},
    {"top_p": 1e-50},
    {"top_p": 1, "temperature": 1e-40},
    {"top_k": 3, "temperature": 1e-300},
    {"top_p": 1e-50, "temperature": 1e300},
]


@pytest.mark.parametrize("options", EXTREMES)
def test_sampling_at_its_narrowest_is_greedy_decoding(options):
    assert [own[0].words for own in drawn(**options)] == [own[0].words for own in drawn()]


@pytest.mark.parametrize("options", EXTREMES)
def test_sampling_at_its_narrowest_breaks_ties_as_greedy_decoding_does(options):
    logits = torch.randint(3, (20, 50), generator=torch.Generator().manual_seed(0)).bfloat16()
    probabilities = truncated(logits, SearchSettings(**options)).softmax(1)
    assert probabilities.gather(1, logits.argmax(1, keepdim=True)).flatten().tolist() == [1] * 20


def test_a_huge_temperature_draws_evenly_from_the_allowed_words():
    logits = torch.tensor([[-torch.inf, 30.0, -4.0]])
    assert truncated(logits, SearchSettings(top_p=1, temperature=1e300)).softmax(1).tolist() == [
        [0, 0.5, 0.5]
    ]


def test_a_huge_diversity_acts_like_a_large_one():
    assert beams(6, 3, groups=3, diversity=1e300) == beams(6, 3, groups=3, diversity=50)
