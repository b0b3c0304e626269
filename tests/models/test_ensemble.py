from dataclasses import replace

import pytest
import torch
from toy_models import END, KINDS, next_words, pack, toy_decoder, toy_features

from topicap.inference.captioner import Captioner
from topicap.inference.settings import PLAIN
from topicap.io.errors import InputError
from topicap.models.decoder import Images
from topicap.text.tokenizers import Vocabulary

WORDS = Vocabulary(list("abcdefghij"))


def captioner(kind, seed=0, identity="one", words=WORDS):
    return Captioner(toy_decoder(kind, seed=seed, sharpness=3), words, {"identity": identity}, 6)


@pytest.mark.parametrize("kind", KINDS, ids="/".join)
@pytest.mark.parametrize("beam", [1, 3])
def test_an_ensemble_of_a_model_with_itself_is_the_model(kind, beam):
    model, features = captioner(kind), toy_features([3, 5, 2, 4])
    alone, twice = (
        own.candidates(features, beam, PLAIN, beam) for own in (model, Captioner.ensemble([model, model]))
    )
    for first, second in zip(alone, twice, strict=True):
        assert [one.caption for one in first] == [one.caption for one in second]
        assert [one.probability for one in first] == pytest.approx(
            [one.probability for one in second], rel=1e-4
        )


def test_members_on_different_features_average_their_probabilities_and_are_saved_as_one(tmp_path):
    members = [captioner(KINDS[0]), captioner(KINDS[-1], 1, "two"), captioner(KINDS[1], 2)]
    Captioner.ensemble(members).save(tmp_path)
    ensemble, ((first,), (second,)) = Captioner.load(tmp_path), (toy_features([3]), toy_features([5], 1))
    both, seen = replace(first, others=(second,)), [first, second, first]

    def mean(prefix):
        return (
            torch.tensor(
                [next_words(m.decoder, image, prefix) for m, image in zip(members, seen, strict=True)]
            )
            .exp()
            .mean(0)
        )

    (found,) = ensemble.candidates([both], 3, PLAIN, 1)[0]
    words = WORDS.target(found.caption.split(), 6)[:6]
    expected = torch.stack([mean(words[:at]) for at in range(len(words))])
    assert found.probability == pytest.approx(expected[range(len(words)), words].prod().item(), rel=1e-3)
    memory = ensemble.decoder.encode(Images.stack([both]).to(torch.device("cpu")))
    torch.testing.assert_close(ensemble.decoder.predict(memory, pack([[words]])).logits.exp(), expected)
    assert ensemble.explain(both, "a b").attention.shape == (len([2, 3, END]), 3)


def test_members_with_different_words_are_refused():
    with pytest.raises(InputError, match="share a vocabulary"):
        Captioner.ensemble([captioner(KINDS[0]), captioner(KINDS[0], words=Vocabulary(list("jihgfedcba")))])
