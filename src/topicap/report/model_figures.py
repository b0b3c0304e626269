"""Figures that run a trained model on a few test images, on the CPU."""

from pathlib import Path

from topicap.data.stored import Example
from topicap.features.store import Features, FeatureStore
from topicap.report.gallery import draw_gallery, first_images
from topicap.report.inputs import Gallery, TrainedModel
from topicap.topics.stored import top_words


def _test_images(gallery: Gallery, model: TrainedModel) -> tuple[list[Example], list[Features]]:
    store = FeatureStore(model.features)
    images = first_images(gallery, lambda image: store.key_of(image) in store)
    return images, [store[store.key_of(image)] for image in images]


def draw_topic_words(path: Path, gallery: Gallery, model: TrainedModel, topics: Path) -> None:
    """Each generated caption, with the LDA's words for the two topics that CLTA used most in writing it."""
    captioner, (images, features) = model.load(), _test_images(gallery, model)
    words, texts = top_words(topics, 20), []
    for image, caption in zip(features, captioner.caption(features, model.beam), strict=True):
        used = captioner.explain(image, caption).topics
        assert used is not None
        strongest = zip(*(part.tolist() for part in used.mean(0).topk(2)), strict=True)
        texts.append(
            {"generated": caption} | {f"topic {t} ({p:.0%})": ", ".join(words[t]) for p, t in strongest}
        )
    draw_gallery(path, gallery, images, texts)


def draw_mu_captions(path: Path, gallery: Gallery, model: TrainedModel) -> None:
    from topicap.models.guided import GuidedDecoder

    captioner, (images, features) = model.load(), _test_images(gallery, model)
    assert isinstance(captioner.decoder, GuidedDecoder)
    captions = {f"μ = {captioner.decoder.mu.get():.2f}, as learned": captioner.caption(features, model.beam)}
    for mu in (0.3, 0.6):
        captioner.decoder.mu.set(mu)
        captions[f"μ = {mu}"] = captioner.caption(features, model.beam)
    texts = [{label: found[n] for label, found in captions.items()} for n in range(len(images))]
    draw_gallery(path, gallery, images, texts)
