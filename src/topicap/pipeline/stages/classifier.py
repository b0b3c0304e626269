"""Training the topic classifier, and scoring it on the validation split."""

import torch

from topicap.data.dataset import Split
from topicap.features.store import FeatureStore
from topicap.io.records import write_record
from topicap.metrics.labels import label_scores
from topicap.models.classifier import TopicClassifier
from topicap.models.stored import load_model
from topicap.pipeline.job import Job
from topicap.pipeline.stages.shared import examples_with_features, pooled_features, training_run
from topicap.topics.stored import read_posteriors
from topicap.training import loop
from topicap.training.classifying import Classifying, Labelled
from topicap.training.settings import ClassifierSettings

THRESHOLDS = (0.5, 0.2)  # the paper names none
COMMONEST = 3


def train(job: Job) -> None:
    settings, store = ClassifierSettings(**job.settings["classifier"]), FeatureStore(job.inputs["features"])

    def labelled(split: Split) -> Labelled:
        images = examples_with_features(job, store, split)
        posteriors = read_posteriors(job.inputs["topics"], split)[[image.place for image in images]]
        labels = posteriors >= settings.label_threshold  # eq. 1
        return Labelled(pooled_features(store, images), torch.from_numpy(labels).float())

    train, val = labelled("train"), labelled("val")
    loop.train(lambda: Classifying(train, val, settings, job.folder / "model"), training_run(job))

    probabilities = load_model(job.folder / "model", TopicClassifier)(val.pooled).sigmoid()
    guesses = {f"classifier, threshold {threshold}": probabilities >= threshold for threshold in THRESHOLDS}
    commonest = train.labels.sum(0).argsort(descending=True, stable=True)[:COMMONEST]
    guesses[f"the {COMMONEST} commonest topics"] = (
        torch.zeros_like(val.labels).index_fill(1, commonest, 1).bool()
    )
    scores = {name: label_scores(guess.numpy(), val.labels.bool().numpy()) for name, guess in guesses.items()}
    write_record(job.folder, "scores", scores=scores)
