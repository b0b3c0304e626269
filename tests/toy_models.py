"""Small decoders and random images, for tests that need no data."""

import numpy as np
import torch

from topicap.features.store import Features
from topicap.inference.search import beam_search
from topicap.models.decoder import Images, Sizes, build_decoder
from topicap.models.kernels.captions import ActiveCaptions, Captions
from topicap.models.kernels.loop_layers import LoopMatrix
from topicap.models.settings import model_settings
from topicap.text.tokenizers import Vocabulary

WORDS = Vocabulary([])  # for its special tokens
END, UNKNOWN = WORDS.end, WORDS.unknown
KINDS = [
    ("updown", "additive"),
    ("aoanet", "multi-head"),
    ("updown", "multi-head"),
    ("updown", "clta"),
    ("aoanet", "multi-head-clta"),
    ("guided", "additive"),
    ("guided", "none"),
    ("transformer", "multi-head"),
    ("transformer", "multi-head-clta"),
    ("updown", "mean"),
]


def pack(captions):
    return Captions.pack(captions, WORDS.start)


def toy_decoder(kind, words=12, seed=0, sharpness=1.0, **settings):
    """`sharpness` scales the weights, so that an untrained model's captions differ by image and by step."""
    torch.manual_seed(seed)
    sizes = {
        "width": 12,
        "word_width": 6,
        "attention_width": 5,
        "heads": 3,
        "topics": 4,
        "mlp_width": 9,
        "refiner_layers": 2,
        "dropout": 0.0,
    }
    if kind[0] == "transformer":
        sizes |= {"encoder_layers": 1, "decoder_layers": 2, "feed_forward_width": 10, "region_dropout": 0.0}
    model = model_settings({"decoder": kind[0], "attention": kind[1]} | sizes | settings, optional=sizes)
    guide = {
        "classifier": {"pooled": 4, "topics": 3, "widths": [5], "dropout": 0.5},
        "order": {"pooled": 4, "topics": 3, "width": 6, "absolute": False}
        if settings.get("order_embeddings", True)
        else None,
    }
    decoder = build_decoder(model, Sizes(words, pooled=4, region=7, guide=guide))
    with torch.no_grad():
        for name, parameter in decoder.named_parameters():
            if parameter.ndim > 1 and "embed_word" not in name:
                parameter.mul_(sharpness)
    return decoder.eval()


def toy_features(region_counts, seed=0):
    rng = np.random.default_rng(seed)
    return [
        Features(rng.normal(size=4).astype(np.float16), rng.normal(size=(count, 7)).astype(np.float16))
        for count in region_counts
    ]


def toy_images(features, dtype=torch.float32):
    images = Images.stack(features)
    return Images(images.pooled.to(dtype), images.regions.to(dtype), images.mask)


def plain_matrices(monkeypatch):
    monkeypatch.setattr(LoopMatrix, "__call__", lambda matrix, inputs: inputs @ matrix.values.mT)


def gradients(loss, module):
    names, parameters = zip(*((n, p) for n, p in module.named_parameters() if p.requires_grad), strict=True)
    return dict(zip(names, torch.autograd.grad(loss, parameters), strict=True))


def best_beams(*arguments):
    """Each image's best caption, as `greedy` gives them."""
    return [found[0].words for found in beam_search(*arguments)]


def encode(decoder, features):
    return decoder.encode(toy_images(features, next(decoder.parameters()).dtype))


@torch.no_grad()
def next_words(decoder, image, prefix):
    """The log-probabilities after `prefix`, for one image alone, from scratch."""
    memory, active = encode(decoder, [image]), ActiveCaptions.full(1, 1, "cpu")
    state = decoder.start(memory, active)
    for word in (END, *prefix):
        step = decoder.step(memory, active, decoder.read(torch.tensor([word])), state)
        state = step.state
    return decoder.logits(step.output)[0].log_softmax(0).tolist()
