import numpy as np
import pytest

from topicap.io.errors import InputError
from topicap.topics.lda import TopicModel
from topicap.topics.settings import LdaSettings
from topicap.topics.stored import read_posteriors, top_words, write_posteriors, write_words

THEMES = [["stove", "sink", "fridge", "oven"], ["wave", "surfer", "board", "ocean"]]
SETTINGS = LdaSettings(words=100, passes=3, iterations=50)


def documents():
    rng = np.random.default_rng(0)
    return [["a", *rng.choice(THEMES[n % 2], 4).tolist(), "the"] for n in range(200)]


def posteriors(model, given):
    return np.concatenate(list(model.posteriors(given)))


def test_topics_are_found_and_stored(tmp_path):
    model = TopicModel(documents(), 2, SETTINGS, seed=1)
    write_words(tmp_path, model.words, model.word_probabilities())
    write_posteriors(tmp_path, "train", model.posteriors(documents()))
    words, found = top_words(tmp_path, 4), read_posteriors(tmp_path, "train")
    assert "the" not in model.words
    assert all(set(words[topic]) == set(THEMES[n % 2]) for n, topic in enumerate(found.argmax(1)))


def test_posteriors_are_dense_even_with_no_known_word():
    found = posteriors(TopicModel(documents(), 512, SETTINGS, seed=1), [*documents()[:3], ["the"], ["zebra"]])
    assert found.shape == (5, 512) and found.min() > 1e-4
    np.testing.assert_allclose(found.sum(1), 1, rtol=1e-5)


def test_a_seed_repeats_bit_for_bit_whatever_was_inferred_before():
    first, second, other = (TopicModel(documents(), 4, SETTINGS, seed) for seed in (1, 1, 2))
    posteriors(second, documents()[:9])
    assert np.array_equal(posteriors(first, documents()), posteriors(second, documents()))
    assert not np.allclose(posteriors(first, documents()), posteriors(other, documents()))


def test_words_that_the_first_chunk_lacks_are_learned():
    rare = [[f"rare{n}", "surfer"] for n in range(20)]
    model = TopicModel(documents() + rare * 2, 128, SETTINGS, seed=1)
    probabilities = model.word_probabilities()
    lift = (probabilities / probabilities.min(1, keepdims=True)).max(0)  # 1 where a word has only its prior
    assert lift.min() > 2


def test_stop_words_alone_are_refused():
    with pytest.raises(InputError, match="nothing but stop words"):
        TopicModel([["a", "the"]], 2, SETTINGS, seed=1)


def test_brackets_and_symbols_are_not_words_of_a_topic():
    model = TopicModel([["(", *document, ")", "%"] for document in documents()], 2, SETTINGS, seed=1)
    assert sorted(model.words) == sorted(THEMES[0] + THEMES[1])
