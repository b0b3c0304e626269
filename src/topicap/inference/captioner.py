"""A trained captioner: a decoder with its tokenizer, and the folder that stores them."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch

from topicap.features.store import Features, FeatureStore
from topicap.inference.search import beam_search, greedy
from topicap.io.errors import InputError
from topicap.io.progress import progress_bar
from topicap.models.decoder import Decoder, Images, Prediction, Sizes, build_decoder
from topicap.models.fast.captions import Captions
from topicap.models.settings import model_settings
from topicap.models.stored import load_weights, read_description, save_model
from topicap.runtime.prefetch import prefetch
from topicap.runtime.user_code import REGISTERED, Code
from topicap.text.tokenizer import Tokenizer
from topicap.text.vocabulary import Vocabulary


@dataclass(frozen=True)
class Captioner:
    decoder: Decoder
    tokenizer: Tokenizer
    origin: dict[str, Any]  # of the features that it was trained on
    max_words: int

    @torch.no_grad()
    def caption(self, features: Sequence[Features], beam: int = 1) -> list[str]:
        self.decoder.eval()
        memory = self.decoder.encode(Images.stack(features).to(next(self.decoder.parameters()).device))
        if beam == 1:
            found = greedy(self.decoder, self.tokenizer, memory, len(features), self.max_words)
        else:
            found = beam_search(self.decoder, self.tokenizer, memory, len(features), beam, self.max_words)
        return [self.tokenizer.decode(words) for words in found]

    @torch.no_grad()
    def explain(self, features: Features, caption: str) -> Prediction:
        """The decoder's pass over a caption that it wrote, with the attention and topics of each token."""
        device, words = next(self.decoder.parameters()).device, self.tokenizer.words_of(caption)
        target = self.tokenizer.target(words, len(words))
        captions = Captions.pack([[target]], self.tokenizer.start).to(device)
        return self.decoder.predict(self.decoder.encode(Images.stack([features]).to(device)), captions)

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
        self.tokenizer.save(folder)
        description = {
            "model": self.decoder.settings.model_dump(),
            "sizes": asdict(self.decoder.sizes),
            "features": self.origin,
            "max_words": self.max_words,
            "code": self.decoder.settings.code,
        }
        save_model(folder, self.decoder, description, self.tokenizer)

    @classmethod
    def load(cls, folder: Path, device: torch.device | str = "cpu", code: Code = REGISTERED) -> "Captioner":
        stored, vocabulary = read_description(folder), Vocabulary.load(folder)
        settings = model_settings(stored["model"], code)
        for name, digest in settings.code.items():
            code.check_unchanged(name, digest, stored.get("code", {}).get(name))
        decoder = build_decoder(settings, Sizes(**stored["sizes"]))
        load_weights(folder, decoder, vocabulary)
        return cls(decoder.to(device).eval(), vocabulary, stored["features"], stored["max_words"])


def _describe(origin: dict[str, Any]) -> str:
    return f"{origin['backbone']}, identity {origin['identity'][:8]}"
