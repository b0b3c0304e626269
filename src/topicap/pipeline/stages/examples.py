"""Running a model on the few test images of a figure, for what its stored captions do not tell."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from topicap.features.join import open_split
from topicap.features.store import Features
from topicap.inference.captions_file import read_captions
from topicap.inference.settings import SearchSettings
from topicap.io.files import write_record
from topicap.pipeline.plan import Plan
from topicap.pipeline.stage import Input, Job, Stage
from topicap.pipeline.stages.captions import CaptionsStage, add_captions
from topicap.report.images import captioned_images
from topicap.report.inputs import Gallery
from topicap.runtime.user_code import PROJECT
from topicap.settings.rows import Row

if TYPE_CHECKING:
    from topicap.inference.captioner import Captioner

Kind = Literal["topics", "mu"]
FIXED_MU = (0.3, 0.6)  # the shares of spatial attention in the guided-attention paper's Figure 6


class ExamplesStage(Stage):
    """Stores each image's test caption, and what a figure shows with it. It runs on the CPU.

    With `kind="topics"`, that is the two topics that CLTA used most while it wrote the caption. With
    `kind="mu"`, it is the guided decoder's captions when its share of spatial attention is set by hand.
    """

    rule, version, files = "examples", 1, ("examples.json",)
    evaluates = "captions"
    in_report = False

    kind: Kind
    chosen: tuple[str, ...]  # the images that the config names
    count: int  # without `chosen`, this many images from the start of the test split are used
    beam: int
    search: SearchSettings
    captions: Input[Path]
    captioner: Input[Path]
    dataset: Input[Path]
    features: Input[Path]

    def run(self, job: Job) -> None:
        import torch

        from topicap.inference.captioner import Captioner

        torch.set_num_threads(job.threads)
        captioner = Captioner.load(self.captioner / "model", "cpu", PROJECT)
        store, _ = open_split(self.dataset, [self.features], "test")
        captions = read_captions(self.captions)
        images = captioned_images(self.dataset, captions, self.chosen)[: self.count]
        features = store.take([store.key_of(image) for image in images])
        entries: list[dict[str, Any]] = [{"id": image.id, "caption": captions[image.id]} for image in images]
        if self.kind == "topics":
            for entry, own_features in zip(entries, features, strict=True):
                entry["topics"] = _strongest_topics(captioner, own_features, entry["caption"])
            write_record(job.folder, "examples", images=entries)
        else:
            learned_mu = self._add_captions_by_mu(captioner, features, entries)
            write_record(job.folder, "examples", images=entries, learned_mu=learned_mu)

    def _add_captions_by_mu(
        self, captioner: "Captioner", features: Sequence[Features], entries: list[dict[str, Any]]
    ) -> float:
        """Add to each entry its caption for each fixed μ, and return the μ that the model had learned."""
        from topicap.models.guided import GuidedDecoder

        assert isinstance(captioner.decoder, GuidedDecoder)
        learned_mu = float(captioner.decoder.mu.get())
        for mu in FIXED_MU:
            captioner.decoder.mu.set(mu)
            for entry, caption in zip(
                entries, captioner.caption(features, self.beam, self.search), strict=True
            ):
                entry.setdefault("captions_by_mu", []).append((mu, caption))
        return learned_mu


def _strongest_topics(captioner: "Captioner", features: Features, caption: str) -> list[tuple[int, float]]:
    """Return the two topics with the highest mean probability over the caption, with those probabilities."""
    topics = captioner.explain(features, caption).topics
    assert topics is not None
    probabilities, indices = topics.mean(0).topk(2)
    return list(zip(indices.tolist(), probabilities.tolist(), strict=True))


def add_examples(plan: Plan, row: Row, kind: Kind, gallery: Gallery) -> Path:
    """Add a run on the gallery's images with the row's first seed to the plan, and return its folder."""
    captions = add_captions(plan, row, plan.settings.seeds[0])
    decoding = plan.stage(captions, CaptionsStage)
    stage = ExamplesStage(
        kind=kind,
        chosen=tuple(gallery.chosen),
        count=len(gallery.chosen) or gallery.count,
        beam=decoding.beam,
        search=decoding.search,
        captions=captions,
        captioner=decoding.captioner,
        dataset=decoding.dataset,
        features=decoding.features,
    )
    # The whole dataset is hashed, because the choice of images depends on which files exist and their names.
    parts = {"features": plan.runs[captions].parts["features"]}
    return plan.add(stage, f"{plan.runs[captions].name}-{kind}", parts)
