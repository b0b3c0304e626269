import pytest
import torch
from toy_models import END, KINDS, pack, toy_decoder

from topicap.models.sae import AutoEncoder, SAEBranch
from topicap.models.stored import load_model
from topicap.text.tokenizers import Vocabulary
from topicap.training.auto_encoding import AutoEncoding, clean_loss, reconstruct
from topicap.training.loop import TrainingSetup, train
from topicap.training.settings import AutoEncoderSettings


def test_a_code_does_not_depend_on_its_batch():
    model, sentences = AutoEncoder(9, 6), [[3, END], [4, 5, 6, END], [7, 8, END]]
    alone = torch.cat([model.encode(pack([[words]]), END) for words in sentences])
    torch.testing.assert_close(model.encode(pack([[words] for words in sentences]), END), alone)


def test_denoising_hides_its_share_of_the_words_and_never_the_end():
    model, read = AutoEncoder(9, 4), []
    model.encoder.embed_word.register_forward_pre_hook(lambda _, given: read.append(given[0]))
    model.encode(pack([[[3, 4, 5, 6, END]]] * 1000), END, word_drop=0.5)
    assert (read[0] == model.placeholder).sum() / 4000 == pytest.approx(0.5, abs=0.03)
    assert (read[0] == END).sum() == 1000


def test_it_learns_to_rewrite_sentences_that_it_has_not_seen(tmp_path):
    sentences = [[a, b, c, END] for a in range(2, 6) for b in range(6, 10) for c in range(10, 14)]
    held_out, vocabulary = sentences[::7], Vocabulary("abcdefghijkl")
    seen = [words for words in sentences if words not in held_out]
    settings = AutoEncoderSettings(
        width=24, epochs=25, batch_captions=14, learning_rate=0.02, teacher_forcing=0.5
    )
    run = TrainingSetup(0, torch.device("cpu"), torch.float32, tmp_path / "checkpoint.pt", 600)
    curve = train(lambda: AutoEncoding(vocabulary, seen, held_out, settings, 0.0, tmp_path), run)
    model = load_model(tmp_path, AutoEncoder, vocabulary)
    assert reconstruct(model, vocabulary, held_out, 6) == [
        vocabulary.decode(words[:-1]) for words in held_out
    ]
    assert clean_loss(model, vocabulary, held_out) == pytest.approx(min(row["val_loss"] for row in curve))


def test_the_branch_starts_as_the_pretrained_decoder():
    pretrained, words = AutoEncoder(12, 5).decoder, torch.arange(12)
    before = pretrained.read(words)
    torch.testing.assert_close(
        SAEBranch(toy_decoder(KINDS[0]), pretrained, frozen=True).decoder.read(words), before
    )
