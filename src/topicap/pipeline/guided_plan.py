"""What the guided-attention paper trains before its decoder: topics, a classifier, order embeddings."""

from topicap.pipeline.artefact import Artefact
from topicap.pipeline.feature_plan import FeaturePlan


def image_topics(plan: FeaturePlan) -> Artefact:
    guidance = plan.settings.guidance
    return Artefact(
        "image_topics",
        f"{plan.data.name}-{guidance.topics}",
        {"topics": guidance.topics, "lda": guidance.lda, "seed": guidance.seed},
        inputs={"dataset": plan.dataset},
        parts={"dataset": plan.texts("train", "val")},
    )


def classifier(plan: FeaturePlan, features: str) -> Artefact:
    guidance = plan.settings.guidance
    settings = {"classifier": guidance.classifier, "seed": guidance.seed}
    name = plan.network_name(features)
    return plan.trained_on_images("classifier", name, settings, features, topics=image_topics(plan))


def retrieval(plan: FeaturePlan, features: str) -> Artefact:
    guidance, text = plan.settings.guidance, plan.settings.text
    settings = {"retrieval": guidance.retrieval, "seed": guidance.seed}
    settings |= text.model_dump(include={"train_words", "captions_per_image"})
    inputs = {"classifier": classifier(plan, features), "vocabulary": plan.vocabulary}
    return plan.trained_on_images("retrieval", plan.network_name(features), settings, features, **inputs)
