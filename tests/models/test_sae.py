import pytest
import torch
from toy_models import END, KINDS, pack, toy_decoder

from topicap.models.sae import AutoEncoder, SAEBranch
from topicap.models.stored import load_model, save_model
from topicap.text.tokenizers import Vocabulary
from topicap.training.auto_encoding import AutoEncoding, clean_loss, reconstruct
from topicap.training.loop import TrainingSetup, train
from topicap.training.settings import AutoEncoderSettings

SETTINGS = {"width": 24, "epochs": 25, "batch_captions": 14, "learning_rate": 0.02, "teacher_forcing": 0.5}


@pytest.mark.parametrize("reverse", [False, True])
def test_a_code_does_not_depend_on_its_batch(reverse):
    model, sentences = AutoEncoder(9, 6, reverse), [[3, END], [4, 5, 6, END], [7, 8, END]]
    alone = torch.cat([model.encode(pack([[words]]), END) for words in sentences])
    torch.testing.assert_close(model.encode(pack([[words] for words in sentences]), END), alone)


def test_the_reversed_encoder_reads_the_end_first_and_the_first_word_last():
    model = AutoEncoder(9, 6, reverse=True)
    _, expected = model.encoder.gru(model.encoder.embed_word(torch.tensor([END, 6, 5, 4])))
    torch.testing.assert_close(model.encode(pack([[[4, 5, 6, END]]]), END), expected)


def test_tied_embeddings_get_the_sum_of_three_gradients_and_stay_tied_when_loaded(tmp_path):
    tied, captions = AutoEncoder(9, 6, reverse=True, tied=True), pack([[[3, END]], [[4, 5, 6, END]]])
    separate = AutoEncoder(9, 6, reverse=True)
    separate.encoder.embed_word = torch.nn.Embedding(9, 6)
    separate.load_state_dict(tied.state_dict())
    save_model(tmp_path, tied, {"sizes": tied.sizes})
    loaded = load_model(tmp_path, AutoEncoder)
    for model in (separate, loaded):
        logits = model.decoder.predict(model.encode(captions, END), captions).logits
        torch.nn.functional.cross_entropy(logits, captions.targets).backward()
    layers = (separate.encoder.embed_word, separate.decoder.embed_word, separate.decoder.to_words)
    torch.testing.assert_close(loaded.decoder.to_words.weight.grad, sum(one.weight.grad for one in layers))


def test_the_mirrored_model_copies_short_sentences_before_any_training(tmp_path):
    torch.manual_seed(0)
    vocabulary = Vocabulary("abcdefghijkl")
    sentences = [[*words, END] for words in torch.randint(2, 14, (20, 4)).tolist()]
    copies = [vocabulary.decode(words[:-1]) for words in sentences]

    def copied(init):
        settings = AutoEncoderSettings(**SETTINGS | {"width": 256}, reverse=True, tied=True, init=init)
        model = AutoEncoding(vocabulary, sentences, sentences, settings, 0.0, tmp_path).model
        return sum(map(str.__eq__, reconstruct(model, vocabulary, sentences, 6), copies))

    assert (copied("independent"), copied("mirrored")) == (0, 20)


@pytest.mark.parametrize("only", ["reverse", "tied"])
def test_mirroring_needs_a_reversed_source_and_tied_embeddings(only):
    with pytest.raises(ValueError, match="needs `reverse: true` and `tied: true`"):
        AutoEncoderSettings(**SETTINGS, init="mirrored", **{only: True})


@pytest.mark.parametrize("reversed_and_tied", [False, True])
def test_denoising_hides_its_share_of_the_words_and_never_the_end(reversed_and_tied):
    model, read = AutoEncoder(9, 4, reverse=reversed_and_tied, tied=reversed_and_tied), []
    model.encoder.embed_word.register_forward_pre_hook(lambda _, given: read.append(given[0]))
    model.encode(pack([[[3, 4, 5, 6, END]]] * 1000), END, word_drop=0.5)
    assert (read[0] == model.placeholder).sum() / 4000 == pytest.approx(0.5, abs=0.03)
    assert (read[0] == END).sum() == 1000


@pytest.mark.parametrize("reversed_and_tied", [False, True])
def test_it_learns_to_rewrite_sentences_that_it_has_not_seen(tmp_path, reversed_and_tied):
    sentences = [[a, b, c, END] for a in range(2, 6) for b in range(6, 10) for c in range(10, 14)]
    held_out, vocabulary = sentences[::7], Vocabulary("abcdefghijkl")
    seen = [words for words in sentences if words not in held_out]
    settings = AutoEncoderSettings(**SETTINGS, reverse=reversed_and_tied, tied=reversed_and_tied)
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
