"""Training the order embeddings, and scoring them on the validation split."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from topicap.data.dataset import Split
from topicap.features.join import examples_with_features, pooled_features
from topicap.features.store import FeatureStore
from topicap.io.files import RECORD_FORMAT, write_record
from topicap.io.parquet import write_parquet
from topicap.metrics.validation import FOLD, recall_at, recall_in_folds
from topicap.pipeline.plan import Plan
from topicap.pipeline.stage import MODEL, Input, Job, TrainingStage
from topicap.pipeline.stages.classifier import add_classifier
from topicap.pipeline.stages.dataset import add_dataset
from topicap.pipeline.stages.features import add_features, training_parts
from topicap.pipeline.stages.image_topics import add_image_topics
from topicap.pipeline.stages.vocabulary import add_vocabulary
from topicap.settings.schema import GuidanceSettings
from topicap.text.tokenizers import Vocabulary
from topicap.topics.stored import topic_of_captions
from topicap.training.curve import CURVE
from topicap.training.settings import RetrievalSettings


class RetrievalStage(TrainingStage):
    rule, version, files = "retrieval", 1, (*MODEL, CURVE, "scores.json", "violations.parquet")
    cost = "retrieval"
    criterion = "val_recall"

    retrieval: RetrievalSettings
    train_words: int | None
    captions_per_image: int
    dataset: Input[Path]
    features: Input[Path]
    classifier: Input[Path]
    vocabulary: Input[Path]
    topics: Input[Path | None] = None  # the LDA run, if each caption is trained with its one main topic

    def run(self, job: Job) -> None:
        import torch

        from topicap.models.classifier import TopicClassifier
        from topicap.models.order import OrderEmbeddings, all_violations
        from topicap.models.stored import load_model
        from topicap.training.retrieval import Retrieval, Triples, embed, pair_violations

        store, vocabulary = FeatureStore(self.features), Vocabulary.load(self.vocabulary)
        classifier = load_model(self.classifier / "model", TopicClassifier)

        @torch.no_grad()
        def triples(split: Split) -> Triples:
            images = examples_with_features(self.dataset, store, split)
            pooled = torch.from_numpy(pooled_features(store, images))
            kept = [image.tokens[: self.captions_per_image] for image in images]
            captions = [vocabulary.target(tokens, self.train_words) for image in kept for tokens in image]
            owner = np.repeat(np.arange(len(images)), [len(image) for image in kept])
            predicted = classifier(pooled).sigmoid()
            if not self.topics:
                return Triples(pooled, predicted, captions, owner)
            own = [
                found[: self.captions_per_image] for found in topic_of_captions(self.topics, split, images)
            ]
            one_hot = torch.eye(predicted.shape[1])[predicted.argmax(1)]
            return Triples(pooled, one_hot, captions, owner, torch.from_numpy(np.concatenate(own)))

        train, val, folder = triples("train"), triples("val"), job.folder / "model"
        self.train(job, lambda: Retrieval(vocabulary, train, val, self.retrieval, folder))

        device = self.set_up_device(job)
        embedded = embed(load_model(folder, OrderEmbeddings, vocabulary).to(device), vocabulary, val)
        distance = all_violations(embedded.images, embedded.captions).cpu().numpy()
        # Recall depends on the number of candidates, so it is also reported for folds of a fixed size.
        pools = [{"images": len(distance), "folds": 1, **recall_at(distance, val.owner)}]
        if len(distance) > FOLD:
            pools.insert(
                0, {"images": FOLD, "folds": len(distance) // FOLD, **recall_in_folds(distance, val.owner)}
            )
        write_record(job.folder, "scores", pools=pools)
        write_parquet(
            job.folder / "violations.parquet", [pa.table(pair_violations(embedded, val.owner))], RECORD_FORMAT
        )


def add_retrieval(
    plan: Plan, features: str, guidance: GuidanceSettings | None = None, one_topic: bool = False
) -> Path:
    """Plan the order embeddings for these features, and return the run's folder."""
    guidance, text = guidance or plan.settings.guidance, plan.settings.text
    classifier = add_classifier(plan, features, guidance)
    stage = RetrievalStage(
        retrieval=guidance.retrieval,
        seed=guidance.seed,
        train_words=text.train_words,
        captions_per_image=text.captions_per_image,
        dataset=add_dataset(plan),
        features=add_features(plan, features),
        classifier=classifier,
        vocabulary=add_vocabulary(plan),
        topics=add_image_topics(plan, guidance) if one_topic else None,
        compute=plan.settings.compute,
    )
    return plan.add(stage, plan.runs[classifier].name, training_parts(plan, features))
