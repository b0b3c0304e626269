"""Scoring an auto-encoder's reconstructions of the test split's captions."""

from pathlib import Path

from topicap.data.stored import read_split
from topicap.io.files import write_record
from topicap.metrics.scoring import score_captions
from topicap.pipeline.plan import Plan
from topicap.pipeline.stage import Input, Job, TorchStage
from topicap.pipeline.stages.dataset import add_dataset, caption_digests
from topicap.pipeline.stages.sae import add_sae
from topicap.pipeline.stages.scores import uses_java
from topicap.pipeline.stages.vocabulary import add_vocabulary
from topicap.text.tokenizers import Vocabulary


class ReconstructionsStage(TorchStage):
    rule, version, files = "reconstructions", 1, ("scores.json",)
    cost = "reconstructions"
    shares_gpu = True
    evaluates = "sae"

    train_words: int | None
    decode_words: int | None
    java: bool
    sae: Input[Path]
    dataset: Input[Path]
    vocabulary: Input[Path]

    def run(self, job: Job) -> None:
        """Reconstruct each test caption, and score the result against all the captions of its image."""
        from topicap.models.sae import AutoEncoder
        from topicap.models.stored import load_model
        from topicap.training.auto_encoding import clean_loss, reconstruct

        vocabulary, images = Vocabulary.load(self.vocabulary), read_split(self.dataset, "test")
        model = load_model(self.sae / "model", AutoEncoder, vocabulary)
        sentences = [vocabulary.target(tokens, self.train_words) for i in images for tokens in i.tokens]
        model.to(self.set_up_device(job))
        rewritten = reconstruct(model, vocabulary, sentences, self.decode_words)
        loss = clean_loss(model, vocabulary, sentences)
        references = [image.texts for image in images for _ in image.tokens]
        scores = score_captions(rewritten, references, ["bleu"], language=images[0].language)
        write_record(job.folder, "scores", bleu4=scores.values["bleu4"], loss=loss, notes=scores.notes)


def add_reconstructions(plan: Plan, kind: str) -> Path:
    """Plan the scoring of this kind of auto-encoder, and return the run's folder."""
    sae, text = add_sae(plan, kind), plan.settings.text
    stage = ReconstructionsStage(
        train_words=text.train_words,
        decode_words=text.decode_words,
        java=uses_java(plan),
        sae=sae,
        dataset=add_dataset(plan),
        vocabulary=add_vocabulary(plan),
        compute=plan.settings.compute,
    )
    return plan.add(stage, plan.runs[sae].name, parts={"dataset": caption_digests(plan, "test")})
