"""The prior-knowledge paper's priors. They are learned from text alone."""

from topicap.pipeline.artefact import Artefact
from topicap.pipeline.data_plan import DataPlan


def _extra_captions(plan: DataPlan) -> dict[str, Artefact]:
    path = plan.settings.priors.extra_captions
    if path is None:
        return {}
    content = {"digest": plan.content("priors.extra_captions", path)}
    return {"extra_captions": Artefact("extra_captions", "text", content, context={"path": str(path)})}


def _subset(plan: DataPlan, train_share: float) -> dict[str, dict[str, float]]:
    return plan.subset(train_share if plan.settings.priors.from_subset else 1)


def caption_topics(plan: DataPlan, topics: int, train_share: float = 1) -> Artefact:
    priors = plan.settings.priors
    return Artefact(
        "caption_topics",
        f"{plan.data.name}-{topics}",
        {"topics": topics, "lda": priors.lda, "seed": priors.seed, **_subset(plan, train_share)},
        inputs={"dataset": plan.dataset, **_extra_captions(plan)},
        parts={"dataset": plan.texts("train")},
    )


def auto_encoder(plan: DataPlan, kind: str, train_share: float = 1) -> Artefact:
    priors = plan.settings.priors
    return Artefact(
        "sae",
        f"{plan.data.name}-{kind}",
        {
            "sae": priors.sae,
            "word_drop": priors.word_drop if kind == "denoising" else 0.0,
            "train_words": plan.settings.text.train_words,
            "seed": priors.seed,
            **_subset(plan, train_share),
        },
        inputs={"dataset": plan.dataset, "vocabulary": plan.vocabulary, **_extra_captions(plan)},
        parts={"dataset": plan.texts("train", "val")},
        context=plan.compute,
    )


def reconstructions(plan: DataPlan, kind: str) -> Artefact:
    sae, text = auto_encoder(plan, kind), plan.settings.text
    return Artefact(
        "reconstructions",
        sae.name,
        {"train_words": text.train_words, "decode_words": text.decode_words, "java": plan.java},
        inputs={"sae": sae, "dataset": plan.dataset, "vocabulary": plan.vocabulary},
        parts={"dataset": plan.texts("test")},
        context=plan.compute,
    )
