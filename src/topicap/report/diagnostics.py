"""Diagnostics computed on the training and validation data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from topicap.data.dataset import Split
from topicap.data.stored import Example, read_split
from topicap.features.store import FeatureStore
from topicap.io.files import write_csv
from topicap.io.shared_paths import run_path
from topicap.metrics.comparison import compare
from topicap.metrics.scoring import score_captions
from topicap.metrics.validation import Validation
from topicap.report.inputs import TrainedModel
from topicap.report.notes import join_notes, kept_its_start, kept_weights_note
from topicap.report.table import cells
from topicap.topics.caption_topic import topic_of_captions
from topicap.topics.stored import read_posteriors

if TYPE_CHECKING:  # building the DAG imports this module, and no torch
    from topicap.inference.captioner import Captioner
    from topicap.models.decoder import Images

BATCH, MOST_IMAGES = 50, 1_000


@dataclass(frozen=True)
class Subject:
    row: str
    seed: int
    captioner: Path
    features: Path
    prior: Path  # the run of its topics or its auto-encoder
    label_threshold: float
    training: str
    share_notes: Sequence[str]

    def notes(self) -> str:
        notes = list(self.share_notes)
        if kept_its_start(self.captioner):
            notes.append(kept_weights_note(self.training, [self.seed]))
        return join_notes(notes)

    def load(self) -> "Captioner":
        return TrainedModel(self.captioner, self.features, 1).load()

    def batches(self, dataset: Path, split: Split) -> Iterator[tuple[list[Example], "Images"]]:
        """Of the split's first images."""
        import torch

        from topicap.models.decoder import Images

        store = FeatureStore(self.features)
        images = [image for image in read_split(dataset, split) if store.key_of(image) in store][:MOST_IMAGES]
        for batch in (images[at : at + BATCH] for at in range(0, len(images), BATCH)):
            yield batch, Images.stack(store.take(map(store.key_of, batch))).to(torch.device("cpu"))


def write_topic_leak(path: Path, dataset: Path, subjects: Sequence[Subject], train_words: int) -> None:
    """Validation CIDEr when the guide gets topics from the references, in place of the classifier's."""
    import torch

    from topicap.inference.search import greedy

    rows = []
    for subject in subjects:
        model, references = subject.load(), []
        one_topic = getattr(model.decoder.settings, "one_topic", False)
        labels = read_posteriors(subject.prior, "val") >= subject.label_threshold
        captions: list[list[str]] = [[], []]
        for batch, images in subject.batches(dataset, "val"):
            references += [image.texts for image in batch]
            if one_topic:
                true = torch.tensor([own[0] for own in topic_of_captions(subject.prior, "val", batch)])
            else:
                true = torch.from_numpy(labels[[image.place for image in batch]]).float()
            for written, given in zip(captions, (images, replace(images, topics=true)), strict=True):
                with torch.no_grad():
                    found = greedy(
                        model.decoder,
                        model.tokenizer,
                        model.decoder.encode(given),
                        len(batch),
                        model.max_words,
                    )
                written += map(model.tokenizer.decode, found)
        fair, leaked = map(Validation(references), captions)
        gain = compare(fair[None], leaked[None])
        figures = {"val_cider": fair.mean(), "with_leak": leaked.mean(), "gain": gain.difference}
        leak = "the topic of the first reference" if one_topic else "the topics of all references"
        rows.append(
            {
                "row": subject.row,
                "seed": subject.seed,
                "leak": leak,
                **cells(figures | {"low": gain.low, "high": gain.high}),
                "notes": subject.notes(),
            }
        )
    write_csv(path, rows)


def write_topic_agreement(path: Path, dataset: Path, subjects: Sequence[Subject], train_words: int) -> None:
    """On training captions, CLTA's mean topics (equation 9) against LDA's, and against another caption's."""
    import torch

    from topicap.models.clta import topic_divergence
    from topicap.models.kernels.captions import Captions

    rows, starts = [], np.cumsum([0, *(len(image.tokens) for image in read_split(dataset, "train"))])
    for subject in subjects:
        model, found, places = subject.load(), [], []
        for batch, images in subject.batches(dataset, "train"):
            first = [[model.tokenizer.target(image.tokens[0], train_words)] for image in batch]
            captions = Captions.pack(first, model.tokenizer.start)
            with torch.no_grad():
                topics = model.decoder.predict(model.decoder.encode(images), captions).topics
            assert topics is not None
            found.append(captions.active.to_grid(captions.mean_per_caption(topics))[:, 0])
            places += [starts[image.place] for image in batch]
        clta, lda = torch.cat(found), torch.from_numpy(read_posteriors(subject.prior, "train")[places])
        figures = {"topics_in_use": len(clta.argmax(1).unique())}
        row: dict[str, object] = {"row": subject.row, "seed": subject.seed, "topics": lda.shape[1], **figures}
        for suffix, prior in {
            "": lda,
            "_shuffled": lda[np.random.default_rng(0).permutation(len(lda))],
        }.items():
            same = 100 * (clta.argmax(1) == prior.argmax(1)).float().mean().item()
            row |= cells(
                {f"same_first_topic{suffix}": same, f"kl{suffix}": topic_divergence(clta, prior).item()}
            )
        rows.append(row | {"notes": subject.notes()})
    write_csv(path, rows)


def write_auto_encoders(path: Path, dataset: Path, subjects: Sequence[Subject], train_words: int) -> None:
    """How well each rewrites validation captions.

    A perfect copy still loses rare words and long captions' ends.
    """
    from topicap.models.sae import AutoEncoder
    from topicap.models.stored import load_model
    from topicap.text.vocabulary import Vocabulary
    from topicap.training.auto_encoding import clean_loss, reconstruct

    rows, images = [], read_split(dataset, "val")[:MOST_IMAGES]
    references = [image.texts for image in images for _ in image.tokens]
    for subject in {subject.prior: subject for subject in reversed(subjects)}.values():
        vocabulary = Vocabulary.load(subject.captioner / "model")
        model = load_model(subject.prior / "model", AutoEncoder, vocabulary)
        sentences = [vocabulary.target(tokens, train_words) for image in images for tokens in image.tokens]
        copies, rewritten = (
            [vocabulary.decode(s[:-1]) for s in sentences],
            reconstruct(model, vocabulary, sentences, train_words),
        )
        figures = {
            "loss": clean_loss(model, vocabulary, sentences),
            "bleu4": score_captions(rewritten, references, ["bleu"]).values["bleu4"],
            "bleu4_of_a_perfect_copy": score_captions(copies, references, ["bleu"]).values["bleu4"],
            "exact": 100 * float(np.mean([a == b for a, b in zip(rewritten, copies, strict=True)])),
        }
        notes = join_notes(subject.share_notes)
        rows.append({"row": subject.row, **cells(figures), "notes": notes, "run": run_path(subject.prior)})
    write_csv(path, rows[::-1])
