"""The `image_topics` stage: LDA with all the captions of an image as one document.

The images' topic distributions are the labels for the topic classifier.
"""

from pathlib import Path

from topicap.data.dataset import Split
from topicap.data.stored import read_split
from topicap.pipeline.plan import Plan
from topicap.pipeline.stage import Input, Job, Stage
from topicap.pipeline.stages.dataset import add_dataset, caption_digests, data_of
from topicap.settings.schema import GuidanceSettings
from topicap.topics.settings import LdaSettings
from topicap.topics.stored import WORDS, write_posteriors, write_words


class ImageTopicsStage(Stage):
    rule, version, files = "image_topics", 1, (WORDS, "train.parquet", "val.parquet")
    cost = "lda"

    topics: int
    lda: LdaSettings
    seed: int
    dataset: Input[Path]

    def run(self, job: Job) -> None:
        """Train LDA on the training split, and also infer validation topics to evaluate the classifier."""
        from topicap.topics.lda import TopicModel  # imported late, so that planning does not load gensim

        train = self._documents("train")
        model = TopicModel(train, self.topics, self.lda, self.seed)
        write_words(job.folder, model.words, model.word_probabilities())
        write_posteriors(job.folder, "train", model.posteriors(train))
        write_posteriors(job.folder, "val", model.posteriors(self._documents("val")))

    def _documents(self, split: Split) -> list[list[str]]:
        """Return, for each image in the split, the words of all its captions."""
        images = read_split(self.dataset, split)
        return [[word for tokens in image.tokens for word in tokens] for image in images]


def add_image_topics(plan: Plan, guidance: GuidanceSettings | None = None) -> Path:
    """Add the LDA run to the plan, and return its folder. `guidance` defaults to that config section."""
    guidance = guidance or plan.settings.guidance
    parts = {"dataset": caption_digests(plan, "train", "val")}
    stage = ImageTopicsStage(
        topics=guidance.topics, lda=guidance.lda, seed=guidance.seed, dataset=add_dataset(plan)
    )
    return plan.add(stage, f"{data_of(plan).name}-{guidance.topics}", parts)
