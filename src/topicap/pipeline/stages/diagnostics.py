"""Diagnostics of a trained model, computed on the training and validation data. No test image is read."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from topicap.data.dataset import Split
from topicap.data.stored import Example, read_language, read_split
from topicap.features.join import open_split
from topicap.io.errors import InputError
from topicap.io.files import write_record
from topicap.metrics.scoring import score_captions
from topicap.pipeline.plan import Plan
from topicap.pipeline.stage import Input, Job, TorchStage
from topicap.pipeline.stages.captioner import add_captioner
from topicap.pipeline.stages.dataset import add_dataset, caption_digests
from topicap.pipeline.stages.features import add_features, training_parts
from topicap.pipeline.stages.scores import uses_java
from topicap.pipeline.stages.vocabulary import add_vocabulary
from topicap.runtime.user_code import PROJECT
from topicap.settings.rows import Row
from topicap.text.tokenizers import Vocabulary
from topicap.topics.stored import read_posteriors, topic_of_captions

if TYPE_CHECKING:
    import torch

    from topicap.inference.captioner import Captioner
    from topicap.models.decoder import Images
    from topicap.models.kernels.captions import Captions

Kind = Literal["topic_leak", "topic_agreement", "attention_movement", "auto_encoders"]
Measurements = tuple[dict[str, int | str], dict[str, float | None]]  # facts, and scores to be rounded
MAX_IMAGES = 1_000  # each diagnostic uses this many images from the start of its split


class DiagnosticsStage(TorchStage):
    """Computes one kind of diagnostic for one model. The method of the kind's name says what is measured."""

    rule, version, files = "diagnostics", 1, ("diagnostics.json",)
    evaluates = "model"
    cost = "diagnostics"
    shares_gpu = True
    in_report = False

    kind: Kind
    train_words: int | None  # captions are cut to this length, as in training
    label_threshold: float = 0.0  # for `topic_leak`: the probability at which a topic becomes a label
    java: bool = False  # for `auto_encoders`: whether BLEU is computed with Stanford's tokenizer
    model: Input[Path]  # the run of a captioner or, for `auto_encoders`, of an auto-encoder
    dataset: Input[Path]
    features: Input[Path | None] = None
    topics: Input[Path | None] = None
    vocabulary: Input[Path | None] = None

    def run(self, job: Job) -> None:
        import torch

        measure = {
            "topic_leak": self.topic_leak,
            "topic_agreement": self.topic_agreement,
            "attention_movement": self.attention_movement,
            "auto_encoders": self.auto_encoders,
        }[self.kind]
        with torch.no_grad():
            facts, scores = measure(self.set_up_device(job))
        write_record(job.folder, "diagnostics", facts=facts, scores=scores)

    def topic_leak(self, device: "torch.device") -> Measurements:
        """Measure a guided decoder's validation CIDEr with the classifier's topics and with the true ones.

        The true topics come from the reference captions, so the second score is not a fair result.
        """
        import torch

        from topicap.inference.captioner import Captioner
        from topicap.inference.search import greedy
        from topicap.metrics.comparison import compare
        from topicap.metrics.validation import Validation

        assert self.topics
        captioner = Captioner.load(self.model / "model", device, PROJECT)
        decoder, tokenizer = captioner.decoder, captioner.tokenizer

        def caption(images: "Images", count: int) -> list[str]:
            tokens = greedy(decoder, tokenizer, decoder.encode(images), count, captioner.max_words)
            return [tokenizer.decode(own) for own in tokens]

        one_topic = getattr(decoder.settings, "one_topic", False)
        labels = read_posteriors(self.topics, "val") >= self.label_threshold
        references, fair_captions, leaked_captions = [], [], []
        for batch, images in self._batches("val", captioner):
            if one_topic:
                true_topics = torch.tensor([own[0] for own in topic_of_captions(self.topics, "val", batch)])
            else:
                true_topics = torch.from_numpy(labels[[image.place for image in batch]]).float()
            references += [image.texts for image in batch]
            fair_captions += caption(images, len(batch))
            leaked_captions += caption(replace(images, topics=true_topics.to(device)), len(batch))

        cider = Validation(references, read_language(self.dataset))
        fair, leaked = cider(fair_captions), cider(leaked_captions)
        gain = compare(fair[None], leaked[None])
        leak = "the topic of the first reference" if one_topic else "the topics of all references"
        return {"leak": leak}, {
            "val_cider": float(fair.mean()),
            "with_leak": float(leaked.mean()),
            "gain": gain.difference,
            "low": gain.low,
            "high": gain.high,
        }

    def topic_agreement(self, device: "torch.device") -> Measurements:
        """Compare CLTA's mean topics (equation 9) with LDA's, on the first caption of training images.

        The `_shuffled` scores compare with LDA's topics of another caption, and so show what chance gives.
        """
        import torch

        from topicap.inference.captioner import Captioner
        from topicap.models.clta import topic_divergence
        from topicap.models.kernels.captions import Captions

        assert self.topics
        captioner = Captioner.load(self.model / "model", device, PROJECT)
        decoder, tokenizer = captioner.decoder, captioner.tokenizer
        # LDA has a posterior for each caption. These are the indices of each image's first caption.
        first_captions = np.cumsum([0, *(len(image.tokens) for image in read_split(self.dataset, "train"))])
        mean_topics, indices = [], []
        for batch, images in self._batches("train", captioner):
            targets = [[tokenizer.target(image.tokens[0], self.train_words)] for image in batch]
            captions = Captions.pack(targets, tokenizer.start).to(device)
            topics = decoder.predict(decoder.encode(images), captions).topics
            assert topics is not None
            mean_topics.append(captions.active.to_grid(captions.mean_per_caption(topics))[:, 0].cpu())
            indices += [first_captions[image.place] for image in batch]

        clta = torch.cat(mean_topics)
        lda = torch.from_numpy(read_posteriors(self.topics, "train")[indices])
        shuffled = lda[np.random.default_rng(0).permutation(len(lda))]
        scores: dict[str, float | None] = {}
        for suffix, prior in (("", lda), ("_shuffled", shuffled)):
            agrees = clta.argmax(1) == prior.argmax(1)
            scores[f"same_first_topic{suffix}"] = 100 * agrees.float().mean().item()
            scores[f"kl{suffix}"] = topic_divergence(clta, prior).item()
        return {"topics": lda.shape[1], "topics_in_use": len(clta.argmax(1).unique())}, scores

    def attention_movement(self, device: "torch.device") -> Measurements:
        """Measure how the attention weights change along the first reference of validation images."""
        import torch

        from topicap.inference.captioner import Captioner
        from topicap.models.kernels.captions import Captions

        captioner = Captioner.load(self.model / "model", device, PROJECT)
        decoder, tokenizer = captioner.decoder, captioner.tokenizer
        by_batch = []
        for batch, images in self._batches("val", captioner):
            targets = [[tokenizer.target(image.tokens[0], self.train_words)] for image in batch]
            captions = Captions.pack(targets, tokenizer.start).to(device)
            weights = decoder.predict(decoder.encode(images), captions).attention
            if weights is None:
                raise InputError(
                    f"attention_movement needs attention weights, but the decoder {decoder.settings.decoder} "
                    "returned None for `Prediction.attention`. Return them, or take its row out of `rows`."
                )
            by_batch.append(attention_statistics(weights.float(), captions, images.mask))
        return {}, {name: torch.cat([own[name] for own in by_batch]).mean().item() for name in by_batch[0]}

    def auto_encoders(self, device: "torch.device") -> Measurements:
        """Measure how well an auto-encoder reconstructs the validation captions.

        Even a perfect copy has a BLEU-4 below 100, because it lacks rare words and the ends of long captions.
        """
        from topicap.models.sae import AutoEncoder
        from topicap.models.stored import load_model
        from topicap.training.auto_encoding import clean_loss, reconstruct

        assert self.vocabulary
        vocabulary = Vocabulary.load(self.vocabulary)
        model = load_model(self.model / "model", AutoEncoder, vocabulary).to(device)
        images = read_split(self.dataset, "val")[:MAX_IMAGES]
        references = [image.texts for image in images for _ in image.tokens]
        sentences = [
            vocabulary.target(tokens, self.train_words) for image in images for tokens in image.tokens
        ]
        copies = [vocabulary.decode(sentence[:-1]) for sentence in sentences]  # without the end token
        reconstructions = reconstruct(model, vocabulary, sentences, self.train_words)
        exact = [ours == copy for ours, copy in zip(reconstructions, copies, strict=True)]

        def bleu4(captions: list[str]) -> float | None:
            return score_captions(captions, references, ["bleu"], language=images[0].language).values["bleu4"]

        return {}, {
            "loss": clean_loss(model, vocabulary, sentences),
            "bleu4": bleu4(reconstructions),
            "bleu4_of_a_perfect_copy": bleu4(copies),
            "exact": 100 * float(np.mean(exact)),
        }

    def _batches(self, split: Split, captioner: "Captioner") -> Iterator[tuple[list[Example], "Images"]]:
        """Yield the split's first images in batches, each with its features on the device."""
        assert self.features is not None
        store, images = open_split(self.dataset, [self.features], split)
        images = images[:MAX_IMAGES]
        for start in range(0, len(images), self.compute.batch_images):
            batch = images[start : start + self.compute.batch_images]
            yield batch, captioner.collate(store.take(image.key for image in batch)).to(captioner.device)


def attention_statistics(
    weights: "torch.Tensor", captions: "Captions", mask: "torch.Tensor | None"
) -> dict[str, "torch.Tensor"]:
    """Return the values that `attention_movement` averages, given each token's weights [T, R].

    The distances are total variation distances in percent, between weights that are scaled to sum to one:
    the share of the attention that would have to move to other regions.
    """
    sums = weights.sum(1)
    shares = weights / sums[:, None]
    previous = captions.packed(captions.padded(shares).roll(1, dims=1))
    if mask is None:
        uniform = shares.new_full((1, 1), 1 / shares.shape[1])
    else:
        uniform = captions.active.of_image(mask / mask.sum(1, keepdim=True))[captions.caption]
    return {
        "movement": 50 * (shares - previous).abs().sum(1)[captions.position > 0],
        "from_uniform": 50 * (shares - uniform).abs().sum(1),
        "weight_sum": sums,
    }


def add_diagnostics(plan: Plan, kind: Kind, row: Row, seed: int, examined: Path) -> Path:
    """Add one diagnostic of the row to the plan, and return its folder.

    `examined` is the run of the row's LDA model. For `auto_encoders` it is the run of its auto-encoder, and
    for `attention_movement` of its captioner.
    """
    train_words, compute = plan.settings.text.train_words, plan.settings.compute
    if kind == "auto_encoders":
        stage = DiagnosticsStage(
            kind=kind,
            train_words=train_words,
            java=uses_java(plan),
            model=examined,
            dataset=add_dataset(plan),
            vocabulary=add_vocabulary(plan),
            compute=compute,
        )
        parts = {"dataset": caption_digests(plan, "val")}
    else:
        stage = DiagnosticsStage(
            kind=kind,
            train_words=train_words,
            label_threshold=row.guidance.classifier.label_threshold if kind == "topic_leak" else 0.0,
            model=add_captioner(plan, row, seed),
            dataset=add_dataset(plan),
            features=add_features(plan, row.recipe.features),
            topics=None if kind == "attention_movement" else examined,
            compute=compute,
        )
        parts = training_parts(plan, row.recipe.features)
    return plan.add(stage, f"{plan.runs[stage.model].name}-{kind}", parts)
