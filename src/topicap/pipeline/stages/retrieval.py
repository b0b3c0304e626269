"""Training the order embeddings, and scoring them on the validation split."""

import numpy as np
import pyarrow as pa
import torch

from topicap.data.dataset import Split
from topicap.features.store import FeatureStore
from topicap.io.parquet import write_parquet
from topicap.io.records import FORMAT, write_record
from topicap.metrics.recall import FOLD, recall_at, recall_in_folds
from topicap.models.classifier import TopicClassifier
from topicap.models.order import OrderEmbeddings, all_violations, violation
from topicap.models.stored import load_model
from topicap.pipeline.job import Job
from topicap.pipeline.stages.shared import examples_with_features, pooled_features, training_run
from topicap.text.vocabulary import Vocabulary
from topicap.training import loop
from topicap.training.retrieval import Embedded, Retrieval, Triples, embed
from topicap.training.settings import RetrievalSettings


def train(job: Job) -> None:
    store, vocabulary = FeatureStore(job.inputs["features"]), Vocabulary.load(job.inputs["vocabulary"])
    classifier, run = load_model(job.inputs["classifier"] / "model", TopicClassifier), training_run(job)

    @torch.no_grad()
    def triples(split: Split) -> Triples:
        images = examples_with_features(job, store, split)
        pooled, kept = (
            pooled_features(store, images),
            [i.tokens[: job.settings["captions_per_image"]] for i in images],
        )
        captions = [
            vocabulary.target(tokens, job.settings["train_words"]) for image in kept for tokens in image
        ]
        owner = np.repeat(np.arange(len(images)), [len(image) for image in kept])
        return Triples(pooled, classifier(pooled).sigmoid(), captions, owner)

    train, val, settings = triples("train"), triples("val"), RetrievalSettings(**job.settings["retrieval"])
    loop.train(lambda: Retrieval(vocabulary, train, val, settings, job.folder / "model"), run)

    embedded = embed(
        load_model(job.folder / "model", OrderEmbeddings, vocabulary).to(run.device), vocabulary, val
    )
    distance = all_violations(embedded.images, embedded.captions).cpu().numpy()
    pools = [{"images": len(distance), "folds": 1, **recall_at(distance, val.owner)}]
    if len(distance) > FOLD:
        pools.insert(
            0, {"images": FOLD, "folds": len(distance) // FOLD, **recall_in_folds(distance, val.owner)}
        )
    write_record(job.folder, "scores", pools=pools)
    write_parquet(job.folder / "violations.parquet", [_violations(embedded, val.owner)], FORMAT)


def _violations(embedded: Embedded, owner: np.ndarray) -> pa.Table:
    """A row a caption: each of the three violations for its true pair, and with another image's side."""
    images, captions, topics = (part.cpu() for part in embedded)
    other = (owner + np.random.default_rng(0).integers(1, max(2, len(images)), len(owner))) % len(images)
    columns = {}
    for pairing, second in {"true": owner, "random": other}.items():
        columns[f"image_caption_{pairing}"] = violation(images[second], captions)
        columns[f"image_topic_{pairing}"] = violation(images[owner], topics[second])
        columns[f"caption_topic_{pairing}"] = violation(captions, topics[second])
    return pa.table({name: values.numpy() for name, values in columns.items()})
