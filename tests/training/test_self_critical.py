import numpy as np
import pytest
import torch
from toy_models import (
    END,
    KINDS,
    UNKNOWN,
    WORDS,
    gradients,
    plain_matrices,
    toy_decoder,
    toy_features,
    toy_images,
)

from topicap.data.stored import Example
from topicap.features.store import FeatureStore, write_shard
from topicap.inference import search as decoding
from topicap.inference.captioner import Captioner
from topicap.models.kernels.captions import ActiveCaptions
from topicap.text.settings import TextSettings
from topicap.text.tokenizers import Vocabulary
from topicap.training.captioning import CaptionData
from topicap.training.loop import TrainingSetup, train
from topicap.training.losses import Objective
from topicap.training.self_critical import SelfCritical
from topicap.training.settings import SelfCriticalSettings

CPU = torch.device("cpu")
TEXTS = ["dog with a ball", "cat with a toy", "bird"]
VOCABULARY = Vocabulary(["dog", "cat", "bird", "with", "a", "ball"])
FEATURES = toy_features([3, 2, 3])


def task(folder, kind=KINDS[0], **settings):
    write_shard(folder, dict(zip(TEXTS, FEATURES, strict=True)), {"identity": "toy"})
    images = [Example(n, n, "", text, [text], [text.split()]) for n, text in enumerate(TEXTS)]
    text = TextSettings(min_count=1, captions_per_image=5, train_words=16, decode_words=5)
    captioner = Captioner(
        toy_decoder(kind, len(VOCABULARY), sharpness=2, dropout=0.5), VOCABULARY, {"identity": "toy"}, 5
    )
    settings = SelfCriticalSettings(**{"epochs": 1, "batch_images": 3, "learning_rate": 0.01} | settings)
    return SelfCritical(
        captioner, CaptionData(FeatureStore(folder), images, images, text, 8), Objective(), folder, settings
    )


def log_probability(decoder, image, words):
    """Under the policy that sampling follows: never unknown, and never empty."""
    memory, active = decoder.encode(toy_images([image])), ActiveCaptions.full(1, 1, "cpu")
    state, total = decoder.start(memory, active), 0
    for position, (before, word) in enumerate(zip([END, *words], words, strict=False)):
        step = decoder.step(memory, active, decoder.read(torch.tensor([before])), state)
        allowed = [w for w in range(len(VOCABULARY)) if w != UNKNOWN and (w != END or position)]
        logits, state = decoder.logits(step.output)[0], step.state
        total += logits[word] - logits[allowed].logsumexp(0)
    return total


@pytest.mark.parametrize("kind", KINDS, ids="/".join)
@pytest.mark.parametrize("baseline", ["greedy", "mean"])
def test_the_gradient_is_the_policy_gradient(tmp_path, monkeypatch, kind, baseline):
    drawn = [[4], [3, 4], [2, 5, 6, 7], [2, 2, 2, 2, 2]]  # the last reached the length limit
    script = ([[*words, END][at] for words in drawn if at <= len(words)] for at in range(5))
    monkeypatch.setattr(decoding, "draw", lambda logits: torch.tensor(next(script)))
    made = task(tmp_path, kind, samples=2, baseline=baseline)
    made.module.train()
    fast = made.losses(made.load([2, 0], np.random.default_rng(0)), 0, CPU)["loss"]

    written, owners = [[*words, END] for words in drawn[:3]] + drawn[3:], [2, 2, 0, 0]
    rewards = made.reward.score(written, owners)
    decoder = made.captioner.decoder
    best = decoding.greedy(decoder, WORDS, decoder.encode(toy_images([FEATURES[n] for n in owners])), 4, 5)
    greedy_rewards = made.reward.score([[*words, END][:5] for words in best], owners)
    base = rewards[[1, 0, 3, 2]] if baseline == "mean" else greedy_rewards
    plain_matrices(monkeypatch)
    plain = -sum(
        a * log_probability(decoder, FEATURES[n], w)
        for a, n, w in zip((rewards - base).tolist(), owners, written, strict=True)
    )
    plain = plain / sum(map(len, written))
    torch.testing.assert_close(fast, plain)
    torch.testing.assert_close(gradients(fast, decoder), gradients(plain, decoder))


def test_the_reward_counts_the_end_token(tmp_path):
    ended, not_ended = task(tmp_path).reward.score([[2, 5, 6, 7, END], [2, 5, 6, 7]], [0, 0])
    assert ended == pytest.approx(10) and not_ended < 9


@pytest.mark.parametrize("precision", [torch.float32, torch.bfloat16])
def test_validation_cider_rises_and_every_weight_learns(tmp_path, precision):
    made = task(tmp_path, epochs=40, samples=8, baseline="mean")
    before = {name: value.clone() for name, value in made.module.named_parameters()}
    curve = train(lambda: made, TrainingSetup(0, CPU, precision, tmp_path / "checkpoint.pt", 600))
    assert curve[0]["epoch"] == 0 and curve[-1]["val_cider"] > curve[0]["val_cider"] + 50
    assert [name for name, value in made.module.named_parameters() if torch.equal(value, before[name])] == []


def test_the_starting_model_is_kept_when_training_makes_it_worse(tmp_path, monkeypatch):
    made, scores = task(tmp_path, epochs=2), iter([50, 40, 45])
    start = {name: value.clone() for name, value in made.captioner.decoder.state_dict().items()}
    monkeypatch.setattr(made, "validate", lambda: {"val_cider": next(scores)})
    train(lambda: made, TrainingSetup(0, CPU, torch.float32, tmp_path / "checkpoint.pt", 600))
    torch.testing.assert_close(Captioner.load(tmp_path, CPU).decoder.state_dict(), start, rtol=0, atol=0)
    assert not torch.equal(made.captioner.decoder.to_words.weight, start["to_words.weight"])


def test_the_rate_is_halved_when_validation_stalls(tmp_path):
    made, curve = task(tmp_path, halve_after=2), [{"val_cider": score} for score in (5, 4, 6, 6, 5, 5, 5)]
    assert [made.learning_rate(n, curve[:n]) for n in range(1, 8)] == [0.01] * 4 + [0.005] * 2 + [0.0025]


def test_the_reward_is_a_weighted_sum_of_metrics(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rewards.py").write_text(
        "from topicap.metrics import Metric\n"
        "class Missing(Metric):\n"
        "    name = 'missing'\n"
        "    def score(self, captions, references):\n"
        "        return [len(texts[0]) - len(caption) for caption, texts in zip(captions, references)]\n"
    )
    captions, images = [[2, 5, 6, 7, END], [3, END]], [0, 1]  # "dog with a ball" and "cat"
    cider = task(tmp_path).reward.score(captions, images)
    mixed = task(tmp_path, reward={"cider": 0.5, "rouge_l": 2, "rewards:Missing": -0.1}).reward
    rouge = np.array([1, 2.44 * 0.25 / (0.25 + 1.44)])
    assert mixed.score(captions, images) == pytest.approx(0.5 * cider + 2 * rouge - 0.1 * np.array([0, 11]))
    assert task(tmp_path, reward={"bleu": 1}).reward.score(captions, images)[0] == pytest.approx(1)


@pytest.mark.parametrize(
    ("reward", "message"),
    [({"cider": 0}, "at least one"), ({"spice": 1}, "would start Java"), ({"cidr": 1}, "module:Class")],
)
def test_a_reward_that_cannot_work_is_refused(tmp_path, reward, message):
    with pytest.raises(ValueError, match=message):
        task(tmp_path, reward=reward)
