"""A trained captioner: a decoder with its vocabulary, and the folder that stores them."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch

from topicap.features.store import Features, FeatureStore
from topicap.inference.search import beam_search, greedy
from topicap.io.errors import InputError
from topicap.io.progress import progress_bar
from topicap.models.decoder import Decoder, Images, Sizes, build_decoder
from topicap.models.settings import ModelSettings
from topicap.models.stored import load_weights, read_description, save_model
from topicap.runtime.prefetch import prefetch
from topicap.text.vocabulary import Vocabulary


@dataclass(frozen=True)
class Captioner:
    decoder: Decoder
    vocabulary: Vocabulary
    origin: dict[str, Any]  # of the features that it was trained on
    max_words: int

    @torch.no_grad()
    def caption(self, features: Sequence[Features], beam: int = 1) -> list[str]:
        self.decoder.eval()
        memory = self.decoder.encode(Images.stack(features).to(next(self.decoder.parameters()).device))
        if beam == 1:
            found = greedy(self.decoder, memory, len(features), self.max_words)
        else:
            found = beam_search(self.decoder, memory, len(features), beam, self.max_words)
        return [self.vocabulary.decode(words) for words in found]

    def caption_store(self, store: FeatureStore, keys: Sequence[str], beam: int, batch: int) -> list[str]:
        if store.origin["identity"] != self.origin["identity"]:
            raise InputError(
                f"{store.folder} holds other features ({_describe(store.origin)}) than the model "
                f"was trained on ({_describe(self.origin)})."
            )
        captions: list[str] = []
        with progress_bar("captions", len(keys), "image", quiet_for=10) as bar:
            for features in prefetch(
                store.take, (keys[at : at + batch] for at in range(0, len(keys), batch))
            ):
                captions += self.caption(features, beam)
                bar.update(len(features))
        return captions

    def save(self, folder: Path) -> None:
        self.vocabulary.save(folder)
        description = {
            "model": self.decoder.settings.model_dump(),
            "sizes": asdict(self.decoder.sizes),
            "features": self.origin,
            "max_words": self.max_words,
        }
        save_model(folder, self.decoder, description, self.vocabulary)

    @classmethod
    def load(cls, folder: Path, device: torch.device) -> "Captioner":
        stored, vocabulary = read_description(folder), Vocabulary.load(folder)
        decoder = build_decoder(ModelSettings(**stored["model"]), Sizes(**stored["sizes"]))
        load_weights(folder, decoder, vocabulary)
        return cls(decoder.to(device).eval(), vocabulary, stored["features"], stored["max_words"])


def _describe(origin: dict[str, Any]) -> str:
    return f"{origin['backbone']}, identity {origin['identity'][:8]}"
