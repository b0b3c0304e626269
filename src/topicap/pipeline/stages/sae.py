"""Training a sentence auto-encoder."""

from pathlib import Path

from topicap.data.stored import read_split
from topicap.pipeline.plan import Plan
from topicap.pipeline.stage import MODEL, Input, Job, TrainingStage
from topicap.pipeline.stages.dataset import add_dataset, caption_digests, data_of, subset_of
from topicap.pipeline.stages.extra_captions import LearnsFromText, add_extra_captions
from topicap.pipeline.stages.vocabulary import add_vocabulary
from topicap.settings.schema import PriorSettings
from topicap.text.tokenizers import Vocabulary
from topicap.training.curve import CURVE
from topicap.training.settings import AutoEncoderSettings


class SaeStage(LearnsFromText, TrainingStage):
    rule, version, files, several_gpus = "sae", 1, (*MODEL, CURVE), True
    cost = "auto-encoder"
    criterion = "val_loss"

    sae: AutoEncoderSettings
    word_drop: float
    train_words: int | None
    vocabulary: Input[Path]

    def run(self, job: Job) -> None:
        from topicap.training.auto_encoding import AutoEncoding

        vocabulary, images = Vocabulary.load(self.vocabulary), read_split(self.dataset, "val")
        train = [vocabulary.target(tokens, self.train_words) for tokens in self.training_text()]
        val = [vocabulary.target(tokens, self.train_words) for image in images for tokens in image.tokens]
        folder = job.folder / "model"
        self.train(job, lambda: AutoEncoding(vocabulary, train, val, self.sae, self.word_drop, folder))


def add_sae(plan: Plan, kind: str, train_share: float = 1, priors: PriorSettings | None = None) -> Path:
    """Plan a `vanilla` or `denoising` auto-encoder, and return the run's folder."""
    priors = priors or plan.settings.priors
    stage = SaeStage(
        sae=priors.sae,
        word_drop=priors.word_drop if kind == "denoising" else 0.0,
        train_words=plan.settings.text.train_words,
        seed=priors.seed,
        subset=subset_of(plan, train_share if priors.from_subset else 1),
        dataset=add_dataset(plan),
        vocabulary=add_vocabulary(plan),
        extra_captions=add_extra_captions(plan, priors),
        compute=plan.settings.compute,
    )
    return plan.add(
        stage, f"{data_of(plan).name}-{kind}", parts={"dataset": caption_digests(plan, "train", "val")}
    )
