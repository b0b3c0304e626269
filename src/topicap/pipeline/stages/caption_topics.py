"""The `caption_topics` stage: LDA with each caption as a document.

The captions' topic distributions are the prior for conditional latent topic attention (CLTA).
"""

from pathlib import Path

from topicap.data.stored import read_split
from topicap.pipeline.plan import Plan
from topicap.pipeline.stage import Job
from topicap.pipeline.stages.dataset import add_dataset, caption_digests, data_of, subset_of
from topicap.pipeline.stages.extra_captions import LearnsFromText, add_extra_captions
from topicap.settings.schema import PriorSettings
from topicap.topics.settings import LdaSettings
from topicap.topics.stored import WORDS, write_posteriors, write_words


class CaptionTopicsStage(LearnsFromText):
    rule, version, files = "caption_topics", 1, (WORDS, "train.parquet")
    cost = "lda"

    topics: int
    lda: LdaSettings
    seed: int

    def run(self, job: Job) -> None:
        from topicap.topics.lda import TopicModel  # imported late, so that planning does not load gensim

        model = TopicModel(self.training_text(), self.topics, self.lda, self.seed)
        write_words(job.folder, model.words, model.word_probabilities())
        captions = [tokens for image in read_split(self.dataset, "train") for tokens in image.tokens]
        write_posteriors(job.folder, "train", model.posteriors(captions))


def add_caption_topics(
    plan: Plan, topics: int, train_share: float = 1, priors: PriorSettings | None = None
) -> Path:
    """Add an LDA run with this many topics to the plan, and return its folder.

    `train_share` is the fraction of the training images that the captioner uses. LDA is limited to the same
    images if `priors.from_subset` is set. `priors` defaults to that section of the config.
    """
    priors = priors or plan.settings.priors
    stage = CaptionTopicsStage(
        topics=topics,
        lda=priors.lda,
        seed=priors.seed,
        subset=subset_of(plan, train_share if priors.from_subset else 1),
        dataset=add_dataset(plan),
        extra_captions=add_extra_captions(plan, priors),
    )
    return plan.add(
        stage, f"{data_of(plan).name}-{topics}", parts={"dataset": caption_digests(plan, "train")}
    )
