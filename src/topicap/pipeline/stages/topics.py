"""LDA for each paper: over captions as a prior for CLTA, and over images as labels for the classifier."""

from collections.abc import Sequence

from topicap.data.dataset import Split
from topicap.data.stored import read_split
from topicap.pipeline.job import Job
from topicap.pipeline.stages.texts import captions_to_learn_from
from topicap.topics.lda import Document, TopicModel
from topicap.topics.settings import LdaSettings
from topicap.topics.stored import write_posteriors, write_words


def _fit(job: Job, documents: Sequence[Document]) -> TopicModel:
    model = TopicModel(
        documents, job.settings["topics"], LdaSettings(**job.settings["lda"]), job.settings["seed"]
    )
    write_words(job.folder, model.words, model.word_probabilities())
    return model


def caption_topics(job: Job) -> None:
    model = _fit(job, captions_to_learn_from(job))
    captions = [tokens for image in read_split(job.inputs["dataset"], "train") for tokens in image.tokens]
    write_posteriors(job.folder, "train", model.posteriors(captions))


def image_topics(job: Job) -> None:
    """The model learns from training images. Validation images get posteriors to score the classifier by."""

    def documents(split: Split) -> list[Document]:
        return [
            [word for tokens in image.tokens for word in tokens]
            for image in read_split(job.inputs["dataset"], split)
        ]

    train = documents("train")
    model = _fit(job, train)
    write_posteriors(job.folder, "train", model.posteriors(train))
    write_posteriors(job.folder, "val", model.posteriors(documents("val")))
