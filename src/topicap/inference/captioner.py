"""A decoder with its tokenizer: captioning features, and saving and loading the two together."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from topicap.features.store import Features, FeatureStore
from topicap.inference.candidate import Candidate
from topicap.inference.model_folder import SIMILAR_CAPTIONS
from topicap.inference.search import Found, beam_search, greedy, word_by_word
from topicap.inference.settings import PLAIN, UNSTEERED, SearchSettings, Steering
from topicap.io.errors import InputError
from topicap.io.files import read_stored_json
from topicap.io.progress import progress_bar
from topicap.models.decoder import Decoder, Images, Prediction, Sizes, build_decoder
from topicap.models.ensemble import Ensemble
from topicap.models.kernels.captions import Captions
from topicap.models.settings import PretrainedSettings, stored_model_settings
from topicap.models.similar import SimilarCaptions, WithSimilarCaptions
from topicap.models.stored import load_weights, read_description, save_model
from topicap.models.vlm.base import load_subwords
from topicap.models.vlm.decoder import Pretrained
from topicap.runtime.prefetch import prefetch
from topicap.runtime.user_code import REGISTERED, Code
from topicap.text.endings import Endings, excess_start
from topicap.text.tokenizers import FILE as VOCABULARY
from topicap.text.tokenizers import FORMAT as VOCABULARY_FORMAT
from topicap.text.tokenizers import MAX_TOKENS, Tokenizer, Vocabulary, WholeCaptions, load_tokenizer
from topicap.text.words import training_tokens

# A model is surest of the words that it repeats, so a flawed caption's confidence is multiplied by this.
FLAW_FACTOR = 0.1
TOKENS_PER_WORD = 20  # enough for a pretrained model in any script


@dataclass(frozen=True)
class Captioner:
    """Writes captions from features. `PhotoCaptioner` adds the backbone that makes the features."""

    decoder: Decoder
    tokenizer: Tokenizer
    origin: dict[str, Any]  # describes the backbone and preprocessing that made its training features
    max_words: int  # the length limit of a caption, in tokens
    other_origins: tuple[dict[str, Any], ...] = ()  # the same for an ensemble's other feature stores
    endings: Endings | None = None  # None leaves loops and cut captions as they are, as the papers do
    context_columns: tuple[str, ...] = ()  # the columns whose facts were in its prompts in training
    similar: SimilarCaptions | None = None  # the training captions, if it may reuse them

    @classmethod
    def ensemble(cls, members: Sequence["Captioner"]) -> "Captioner":
        """Combine captioners that share a vocabulary into one."""
        if len({member.tokenizer.identity for member in members}) > 1:
            raise InputError("The members of an ensemble must share a vocabulary, and these do not.")
        origins = {member.origin["identity"]: member.origin for member in members}
        reads = [list(origins).index(member.origin["identity"]) for member in members]
        decoder = Ensemble([member.decoder for member in members], reads)
        first, *others = origins.values()
        limit = max(member.max_words for member in members)
        leader = members[0]
        return cls(
            decoder, leader.tokenizer, first, limit, tuple(others), leader.endings, leader.context_columns
        )

    @property
    def code_digests(self) -> dict[str, str]:
        """Return the digest of the source of each user's class in the decoder, as it was imported."""
        decoders = (module for module in self.decoder.modules() if isinstance(module, Decoder))
        return {name: digest for decoder in decoders for name, digest in decoder.settings.code.items()}

    @property
    def origins(self) -> tuple[dict[str, Any], ...]:
        return (self.origin, *self.other_origins)

    @property
    def device(self) -> torch.device:
        return next(self.decoder.parameters()).device

    def with_prompt(self, features: Features, facts: str, instruction: str | None = None) -> Features:
        """Return the features with a prompt of these facts, followed by this instruction or the model's."""
        if not (facts or instruction):
            return features
        settings = self.decoder.settings
        if not isinstance(settings, PretrainedSettings):
            raise InputError("Only a pretrained model takes a prompt or context, and this model is not one.")
        return replace(features, prompt=f"{facts}\n{instruction or settings.prompt}".lstrip())

    def with_facts(self, features: Sequence[Features], facts: Sequence[str]) -> list[Features]:
        """Return the features with a dataset's facts in their prompts, if the model has context columns."""
        if not (self.context_columns and facts):
            return list(features)
        return [self.with_prompt(*pair) for pair in zip(features, facts, strict=True)]

    def collate(self, features: Sequence[Features]) -> Images:
        """Return the features as a batch for the decoder, on the CPU."""
        return Images.stack(features, [origin.get("grid") for origin in self.origins])

    def _encode(self, features: Sequence[Features]) -> Any:
        return self.decoder.eval().encode(self.collate(features).to(self.device))

    @torch.no_grad()
    def caption(
        self,
        features: Sequence[Features],
        beam: int = 1,
        search: SearchSettings = PLAIN,
        image_seeds: Sequence[int] | None = None,
    ) -> list[str]:
        """Return the best caption of each image."""
        if beam > 1 or search != PLAIN or self.endings or self.similar:
            return [found[0].caption for found in self.candidates(features, beam, search, 1, image_seeds)]
        found = greedy(self.decoder, self.tokenizer, self._encode(features), len(features), self.max_words)
        return [self.tokenizer.decode(words) for words in found]

    @torch.no_grad()
    def candidates(
        self,
        features: Sequence[Features],
        beam: int,
        search: SearchSettings,
        count: int,
        image_seeds: Sequence[int] | None = None,
        steering: Steering = UNSTEERED,
    ) -> list[list[Candidate]]:
        """Return up to `count` captions for each image, widening the beam if it is too narrow to hold them.

        For sampling, `image_seeds` gives each image its own random numbers.
        """
        opening, limit = self._opening(steering), self._limit(steering)
        endings = self.endings or (Endings() if steering.max_words else None)

        def should_stop(words: list[int]) -> bool:
            assert endings
            text = self.tokenizer.decode([*opening, *words])
            return bool(endings.loop_start(text) or excess_start(text, steering.max_words))

        def candidate(found: Found) -> Candidate:
            """Return a search's result as text, with any flaw reported, and removed if possible."""
            caption, probability = (
                self.tokenizer.decode([*opening, *found.words]),
                math.exp(found.log_probability),
            )
            confidence = math.exp(found.log_probability / min(len(found.words) + 1, limit))
            if isinstance(self.tokenizer, WholeCaptions):  # a person wrote this caption
                return Candidate(caption, probability, confidence)
            ended, flaw = (endings or Endings()).end(caption, len(found.words) >= limit, steering.max_words)
            if flaw:
                confidence *= FLAW_FACTOR
            return Candidate(ended if endings else caption, probability, confidence, flaw)

        decoder = self.decoder
        if self.similar and self.similar.share:
            decoder = WithSimilarCaptions(decoder, self.similar.to(self.device))
        memory = decoder.eval().encode(self.collate(features).to(self.device))
        parts = decoder, self.tokenizer, memory, len(features)
        beam = search.groups * math.ceil(max(beam, count) / search.groups)
        if search.samples or beam == 1:
            found = word_by_word(
                *parts, limit, search, count, image_seeds, should_stop if endings else None, opening
            )
        else:
            found = beam_search(*parts, beam, limit, search, count, opening, exhaustive=not endings)
        candidates = [list(map(candidate, image)) for image in found]
        return list(map(_distinct, candidates)) if endings and not search.samples else candidates

    def _opening(self, steering: Steering) -> list[int]:
        """Return the token ids with which every caption has to start."""
        if isinstance(self.tokenizer, WholeCaptions) and (steering.start_with or steering.max_words):
            raise InputError("This model copies whole captions, so their start and length cannot be chosen.")
        if not steering.start_with:
            return []
        if not isinstance(self.tokenizer, Vocabulary):
            return self.tokenizer.encode(steering.start_with.split())
        words = training_tokens(steering.start_with)
        for word in words:
            if word not in self.tokenizer.numbers:
                raise InputError(f"A caption cannot start with {word!r}: this model does not know that word.")
        return self.tokenizer.encode(words)

    def _limit(self, steering: Steering) -> int:
        """Return the number of tokens after which the search stops."""
        if not steering.max_words:
            return self.max_words
        if isinstance(self.tokenizer, Vocabulary):
            return steering.max_words + 1  # leave room for the end token
        return min(TOKENS_PER_WORD * steering.max_words, MAX_TOKENS)

    def explain(self, features: Features, caption: str) -> Prediction:
        """Return the teacher-forced prediction of a caption, with each token's attention and topics."""
        return self._teacher_force([features], [caption])[0]

    def attention(self, features: Sequence[Features], captions: Sequence[str]) -> list[Tensor] | None:
        """Return attention weights [words, regions] for each caption, or None if the decoder has none."""
        prediction, packed = self._teacher_force(features, captions)
        if prediction.attention is None:
            return None
        grid = packed.active.to_grid(packed.padded(prediction.attention))[:, 0]
        sizes = (
            (len(self.tokenizer.words_of(c)), len(own.regions))
            for c, own in zip(captions, features, strict=True)
        )
        return [weights[:words, :regions] for weights, (words, regions) in zip(grid, sizes, strict=True)]

    @torch.no_grad()
    def _teacher_force(
        self, features: Sequence[Features], captions: Sequence[str]
    ) -> tuple[Prediction, Captions]:
        targets = [
            [self.tokenizer.target(words, len(words))] for words in map(self.tokenizer.words_of, captions)
        ]
        packed = Captions.pack(targets, self.tokenizer.start).to(self.device)
        return self.decoder.predict(self._encode(features), packed), packed

    def caption_store(
        self,
        store: FeatureStore,
        keys: Sequence[str],
        beam: int,
        batch: int,
        search: SearchSettings = PLAIN,
        facts: Sequence[str] = (),
    ) -> list[str]:
        """Caption the images with these keys in batches, after checking that the store fits the model."""
        stores = [store, *(other for other, _ in store.joined)]
        for given, origin in zip(stores, self.origins, strict=True):
            if given.origin["identity"] != origin["identity"]:
                raise InputError(
                    f"{given.folder} holds other features ({_describe(given.origin)}) than the model "
                    f"was trained on ({_describe(origin)})."
                )
        captions: list[str] = []
        with progress_bar("captions", len(keys), "image", quiet_for=10) as bar:
            batches = (keys[first : first + batch] for first in range(0, len(keys), batch))
            for features in prefetch(store.take, batches):
                positions = range(len(captions), len(captions) + len(features))
                prompted = self.with_facts(features, facts[positions.start : positions.stop])
                captions += self.caption(prompted, beam, search, positions)
                bar.update(len(features))
        return captions

    def save(self, folder: Path) -> None:
        self.tokenizer.save(folder)
        description = _description(self.decoder) | {"features": self.origin, "max_words": self.max_words}
        if self.other_origins:
            description["other_features"] = self.other_origins
        if self.endings:
            description["endings"] = asdict(self.endings)
        if isinstance(self.decoder, Pretrained):
            description["prompt_end"] = int(self.decoder.prompt_end)  # for the export to peft
        if self.context_columns:
            description["context_columns"] = self.context_columns
        save_model(folder, self.decoder, description, self.tokenizer)
        if self.similar and self.similar.share:
            self.similar.save(folder / SIMILAR_CAPTIONS)
        else:  # an earlier epoch may have used them
            (folder / SIMILAR_CAPTIONS).unlink(missing_ok=True)

    @classmethod
    def load(cls, folder: Path, device: torch.device | str = "cpu", code: Code = REGISTERED) -> "Captioner":
        """Load a captioner in eval mode. `code` says where users' classes may be imported from."""
        stored, tokenizer = read_description(folder), _load_tokenizer(folder)
        decoder = _build(stored, code)
        load_weights(folder, decoder, tokenizer)
        others = tuple(stored.get("other_features", ()))
        endings = Endings(**stored["endings"]) if "endings" in stored else None
        columns = tuple(stored.get("context_columns", ()))
        decoder.to(device).eval()
        file = folder / SIMILAR_CAPTIONS
        similar = SimilarCaptions.load(file) if file.is_file() else None
        return cls(
            decoder, tokenizer, stored["features"], stored["max_words"], others, endings, columns, similar
        )


def _distinct(candidates: list[Candidate]) -> list[Candidate]:
    """Return an image's beams, without those that became equal when their flaws were removed."""
    distinct: dict[str, Candidate] = {}
    for candidate in candidates:
        distinct.setdefault(candidate.caption, candidate)
    return list(distinct.values())


def _load_tokenizer(folder: Path) -> Tokenizer:
    """Return the folder's own vocabulary, or the tokenizer of the pretrained model that the folder names."""
    stored = read_stored_json(folder / VOCABULARY, VOCABULARY_FORMAT)
    return load_subwords(stored["base"]) if "base" in stored else load_tokenizer(folder)


def _description(decoder: Decoder) -> dict[str, Any]:
    """Return what model.json needs to hold in order to build this decoder again."""
    if isinstance(decoder, Ensemble):
        return {"members": list(map(_description, decoder.members)), "reads": decoder.reads}
    sizes = {name: size for name, size in asdict(decoder.sizes).items() if size is not None}
    return {"model": decoder.settings.model_dump(), "sizes": sizes, "code": decoder.settings.code}


def _build(stored: dict[str, Any], code: Code) -> Decoder:
    """Build the decoder that a model.json describes, without its trained weights."""
    if "members" in stored:
        return Ensemble([_build(member, code) for member in stored["members"]], stored["reads"])
    settings = stored_model_settings(stored["model"], code)
    for name, digest in settings.code.items():
        code.check_unchanged(name, digest, stored.get("code", {}).get(name))
    return build_decoder(settings, Sizes(**stored["sizes"]))


def _describe(origin: dict[str, Any]) -> str:
    return f"{origin['backbone']}, identity {origin['identity'][:8]}"
