"""The mixture of a decoder and the training captions, against the formula for whole captions."""

import math

import pytest
import torch
import torch.nn.functional as F

from topicap.inference.search import beam_search, word_by_word
from topicap.inference.settings import PLAIN
from topicap.models.decoder import Images, Sizes, build_decoder
from topicap.models.kernels.captions import Captions
from topicap.models.settings import model_settings
from topicap.models.similar import SimilarCaptions, WithSimilarCaptions
from topicap.text.tokenizers import Vocabulary

WORDS = Vocabulary(list("abcdef"))
KINDS = [(2, 3, 0), (2, 4, 5, 0), (6, 7, 0)]  # the caption of each kind of picture


def pictures(count, seed):
    """Return features of the three kinds in turn. Only the first three features tell them apart."""
    noise = torch.randn(count, 8, generator=torch.Generator().manual_seed(seed))
    return noise + 9 * F.one_hot(torch.arange(count) % 3, 8)


@pytest.fixture
def similar():
    return SimilarCaptions.fit(pictures(30, 0), [[KINDS[n % 3]] for n in range(30)], WORDS.end)


def test_a_new_picture_gets_the_caption_of_its_kind(similar):
    own, other = (
        similar.probability(pictures(9, 1), [[KINDS[(n + k) % 3]] for n in range(9)]) for k in (0, 1)
    )
    assert min(own) > 0.9 and max(other) < 0.1
    assert similar.probability(pictures(1, 1), [[(2, 0), (2, 3, 4, 0)]]) == [0, 0]


@pytest.mark.parametrize(("repeated", "share"), [(0, 0.0), (3, 0.3), (10, 0.9)])
def test_the_share_is_that_of_the_captions_that_repeat(similar, repeated, share):
    similar.fit_share((torch.arange(10) < repeated).float(), torch.full([10], -20.0))
    assert similar.share.item() == pytest.approx(share)


@pytest.mark.parametrize("beam", [1, 8])
def test_a_search_gives_each_caption_its_probability_under_the_mixture(similar, beam):
    torch.manual_seed(0)
    sizes = {"width": 8, "word_width": 8, "attention_width": 8, "dropout": 0}
    settings = model_settings({"decoder": "updown", "attention": "additive", **sizes})
    decoder = build_decoder(settings, Sizes(len(WORDS), 8, 8)).eval()
    pooled = pictures(3, 1)
    images = Images(pooled, pooled[:, None])
    similar.share.fill_(0.6)
    mixture = WithSimilarCaptions(decoder, similar)
    parts = mixture, WORDS, mixture.encode(images), 3
    found = word_by_word(*parts, 9, PLAIN) if beam == 1 else beam_search(*parts, beam, 9, PLAIN, count=5)

    assert [(*own[0].words, WORDS.end) for own in found] == KINDS
    for n, own in enumerate(found):
        for words, log_probability in own:
            caption = (*words, WORDS.end)[:9]  # at the length limit there is no end token
            one = Images(pooled[n : n + 1], pooled[n : n + 1, None])
            packed = Captions.pack([[caption]], WORDS.start)
            loss = F.cross_entropy(
                decoder(decoder.encode(one), packed).logits, packed.targets, reduction="sum"
            )
            expected = 0.6 * similar.probability(one.pooled, [[caption]])[0] + 0.4 * math.exp(-loss.item())
            assert log_probability == pytest.approx(math.log(expected), abs=1e-4)
    assert beam == 1 or any((*words, WORDS.end) not in KINDS for words, _ in found[0])
