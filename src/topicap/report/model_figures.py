"""Figures that run a trained model on a few test images, on the CPU."""

from pathlib import Path

import torch

from topicap.data.stored import Example
from topicap.features.store import Features, FeatureStore
from topicap.inference.captioner import Captioner
from topicap.models.decoder import Images
from topicap.models.fast.captions import Captions
from topicap.models.guided import GuidedDecoder
from topicap.report.gallery import Gallery, draw_gallery, first_images
from topicap.topics.stored import top_words

CPU = torch.device("cpu")


def _open(gallery: Gallery, captioner: str, features: str) -> tuple[Captioner, list[Example], list[Features]]:
    store = FeatureStore(Path(features))
    images = first_images(gallery, lambda image: store.key_of(image) in store)
    return (
        Captioner.load(Path(captioner, "model"), CPU),
        images,
        [store[store.key_of(image)] for image in images],
    )


@torch.no_grad()
def draw_topic_words(
    path: Path, gallery: Gallery, captioner: str, features: str, beam: int, topics: str
) -> None:
    """Each generated caption, with the LDA's words for the two topics that CLTA used most in writing it."""
    model, images, found = _open(gallery, captioner, features)
    said, words = model.caption(found, beam), top_words(Path(topics), 20)
    captions = Captions.pack(
        [[model.tokenizer.target(text.split(), model.max_words)] for text in said], model.tokenizer.start
    )
    used = model.decoder.predict(model.decoder.encode(Images.stack(found).to(CPU)), captions).topics
    assert used is not None
    shares, strongest = captions.active.to_grid(captions.mean_per_caption(used))[:, 0].topk(2)
    texts = [
        {"generated": text}
        | {f"topic {t} ({p:.0%})": ", ".join(words[t]) for t, p in zip(ts, ps, strict=True)}
        for text, ts, ps in zip(said, strongest.tolist(), shares.tolist(), strict=True)
    ]
    draw_gallery(path, gallery, images, texts)


def draw_mu_captions(path: Path, gallery: Gallery, captioner: str, features: str, beam: int) -> None:
    model, images, found = _open(gallery, captioner, features)
    assert isinstance(model.decoder, GuidedDecoder)
    said = {f"μ = {model.decoder.mu.get():.2f}, as learned": model.caption(found, beam)}
    for mu in (0.3, 0.6):
        model.decoder.mu.set(mu)
        said[f"μ = {mu}"] = model.caption(found, beam)
    draw_gallery(
        path,
        gallery,
        images,
        [{label: texts[n] for label, texts in said.items()} for n in range(len(images))],
    )
