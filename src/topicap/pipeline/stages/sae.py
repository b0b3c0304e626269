"""Training a sentence auto-encoder, and scoring its reconstructions of the test split."""

from topicap.data.stored import read_split
from topicap.io.records import write_record
from topicap.metrics.scoring import score_captions
from topicap.models.sae import AutoEncoder
from topicap.models.stored import load_model
from topicap.pipeline.job import Job
from topicap.pipeline.stages.shared import hardware, training_run
from topicap.pipeline.stages.texts import captions_to_learn_from
from topicap.text.vocabulary import Vocabulary
from topicap.training import loop
from topicap.training.auto_encoding import AutoEncoding, clean_loss, reconstruct
from topicap.training.settings import AutoEncoderSettings


def train(job: Job) -> None:
    vocabulary, most = Vocabulary.load(job.inputs["vocabulary"]), job.settings["train_words"]
    train = [vocabulary.target(tokens, most) for tokens in captions_to_learn_from(job)]
    val = [
        vocabulary.target(tokens, most)
        for i in read_split(job.inputs["dataset"], "val")
        for tokens in i.tokens
    ]
    settings, word_drop = AutoEncoderSettings(**job.settings["sae"]), job.settings["word_drop"]
    loop.train(
        lambda: AutoEncoding(vocabulary, train, val, settings, word_drop, job.folder / "model"),
        training_run(job),
    )


def score(job: Job) -> None:
    """Each caption's reconstruction is scored against all the captions of its image."""
    vocabulary, images = Vocabulary.load(job.inputs["vocabulary"]), read_split(job.inputs["dataset"], "test")
    model = load_model(job.inputs["sae"] / "model", AutoEncoder, vocabulary).to(hardware(job)[1])
    sentences = [
        vocabulary.target(tokens, job.settings["train_words"]) for i in images for tokens in i.tokens
    ]
    rewritten = reconstruct(model, vocabulary, sentences, job.settings["decode_words"])
    scores = score_captions(rewritten, [image.texts for image in images for _ in image.tokens], ["bleu"])
    found = {
        "bleu4": scores.values["bleu4"],
        "loss": clean_loss(model, vocabulary, sentences),
        "notes": scores.notes,
    }
    write_record(job.folder, "scores", **found)
