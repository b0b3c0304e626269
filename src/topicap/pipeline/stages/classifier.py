"""Training the topic classifier, and scoring it on the validation split."""

from pathlib import Path

from topicap.data.dataset import Split
from topicap.features.join import examples_with_features, pooled_features
from topicap.features.store import FeatureStore
from topicap.io.files import write_record
from topicap.metrics.validation import label_scores
from topicap.pipeline.plan import Plan
from topicap.pipeline.stage import MODEL, Input, Job, TrainingStage
from topicap.pipeline.stages.backbone import network_name
from topicap.pipeline.stages.dataset import add_dataset, data_of
from topicap.pipeline.stages.features import add_features, training_parts
from topicap.pipeline.stages.image_topics import add_image_topics
from topicap.settings.schema import GuidanceSettings
from topicap.topics.stored import read_posteriors
from topicap.training.curve import CURVE
from topicap.training.settings import ClassifierSettings

THRESHOLDS = (0.5, 0.2)  # the probabilities at which a topic counts as predicted; the paper gives none
COMMONEST = 3  # a baseline always predicts this many of the most frequent topics


class ClassifierStage(TrainingStage):
    rule, version, files = "classifier", 1, (*MODEL, CURVE, "scores.json")
    cost = "classifier"
    criterion = "val_loss"

    classifier: ClassifierSettings
    dataset: Input[Path]
    features: Input[Path]
    topics: Input[Path]

    def run(self, job: Job) -> None:
        import torch

        from topicap.models.classifier import TopicClassifier
        from topicap.models.stored import load_model
        from topicap.training.classifying import Classifying, Labelled

        store, folder = FeatureStore(self.features), job.folder / "model"

        def labelled(split: Split) -> Labelled:
            images = examples_with_features(self.dataset, store, split)
            posteriors = read_posteriors(self.topics, split)[[image.place for image in images]]
            labels = posteriors >= self.classifier.label_threshold  # eq. 1
            return Labelled(
                torch.from_numpy(pooled_features(store, images)), torch.from_numpy(labels).float()
            )

        train, val = labelled("train"), labelled("val")
        self.train(job, lambda: Classifying(train, val, self.classifier, folder))

        probabilities = load_model(folder, TopicClassifier)(val.pooled).sigmoid()
        guesses = {
            f"classifier, threshold {threshold}": probabilities >= threshold for threshold in THRESHOLDS
        }
        commonest = train.labels.sum(0).argsort(descending=True, stable=True)[:COMMONEST]
        guesses[f"the {COMMONEST} commonest topics"] = (
            torch.zeros_like(val.labels).index_fill(1, commonest, 1).bool()
        )
        scores = {
            name: label_scores(guess.numpy(), val.labels.bool().numpy()) for name, guess in guesses.items()
        }
        write_record(job.folder, "scores", scores=scores)


def add_classifier(plan: Plan, features: str, guidance: GuidanceSettings | None = None) -> Path:
    """Plan the topic classifier for these features, and return the run's folder."""
    guidance = guidance or plan.settings.guidance
    stage = ClassifierStage(
        classifier=guidance.classifier,
        seed=guidance.seed,
        dataset=add_dataset(plan),
        features=add_features(plan, features),
        topics=add_image_topics(plan, guidance),
        compute=plan.settings.compute,
    )
    return plan.add(
        stage, f"{data_of(plan).name}-{network_name(plan, features)}", training_parts(plan, features)
    )
