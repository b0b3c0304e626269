"""The tokenizers, which turn a caption's words into token ids and back.

`Vocabulary` has a token for each common training word, `WholeCaptions` has one for each training caption,
and `Subwords` wraps a pretrained model's tokenizer. Each is saved as `vocabulary.json` in a model's folder.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path
from typing import Any, Protocol, Self

import tokenizers

from topicap.io.base_model import Base, locate
from topicap.io.digests import digest
from topicap.io.errors import InputError
from topicap.io.files import read_stored_json, write_json
from topicap.text.endings import CUT_MARK
from topicap.text.words import is_unspaced, join_words

FORMAT = 1
FILE = "vocabulary.json"
MAX_TOKENS = 2048  # the limit for one whole caption, which bounds the memory that training needs


class Captioned(Protocol):
    """An image's captions, both as they were written and split into words."""

    @property
    def texts(self) -> Sequence[str]: ...
    @property
    def tokens(self) -> Sequence[Sequence[str]]: ...


class Tokenizer(ABC):
    """The interface that training and decoding use."""

    start: int  # the id of the decoder's first input
    end: int  # the id that ends a caption
    unknown: int | None  # the id of all out-of-vocabulary words, which decoding never generates
    max_target_tokens: int | None = None  # where `target` cuts a caption, however few words it has

    @abstractmethod
    def __len__(self) -> int:
        """Return the number of token ids, including the special ones."""

    @property
    @abstractmethod
    def identity(self) -> str:
        """Return a hash of the tokenizer. It is saved with a model's weights and checked when they load."""

    @abstractmethod
    def encode(self, words: Sequence[str]) -> list[int]:
        """Return the token ids of a caption's words, without start or end tokens."""

    @abstractmethod
    def decode(self, ids: Iterable[int]) -> str:
        """Return the caption that the token ids spell."""

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write `vocabulary.json` into the folder."""

    def captions_of(self, image: Captioned) -> Sequence[Sequence[str]]:
        """Return an image's reference captions, each as a list of words that `encode` accepts."""
        return image.tokens

    def words_of(self, caption: str) -> list[str]:
        """Split a caption from `decode` back into its words."""
        return caption.removesuffix(CUT_MARK).split()

    def target(self, words: Sequence[str], max_words: int | None) -> list[int]:
        """Return the papers' target for a caption: the ids of its first `max_words`, then the end token."""
        return [*self.encode(words[:max_words])[: self.max_target_tokens], self.end]

    def whole_target(self, words: Sequence[str], max_words: int | None) -> list[int]:
        """Return a target that has the end token only if the whole caption fits.

        An end token after a cut would teach the model to stop in mid-sentence.
        """
        kept = words[:max_words]
        ids = [*self.encode(kept), self.end] if len(kept) == len(words) else self.encode(kept)
        return ids[:MAX_TOKENS]

    def reference(self, words: Sequence[str]) -> Sequence[Hashable]:
        """Return a reference caption's tokens for the self-critical reward, followed by the end token."""
        return [*self.encode(words), self.end]


class Vocabulary(Tokenizer):
    """A word-level tokenizer. Id 0 starts and ends a caption, id 1 is the unknown word, and words follow."""

    kind = ""  # a subclass sets this, and `load_tokenizer` finds it in the saved file
    start = end = 0
    unknown: int = 1

    def __init__(self, words: Sequence[str]) -> None:
        self.words = list(words)
        self._word_of_id = ["<end>", "<unknown>", *words]
        self.numbers = {word: token_id for token_id, word in enumerate(words, self.unknown + 1)}

    @classmethod
    def count(cls, captions: Iterable[Sequence[str]], min_count: int) -> "Vocabulary":
        """Build a vocabulary of the words that occur at least `min_count` times, most frequent first."""
        counts = Counter(word for caption in captions for word in caption)
        frequent = [word for word, count in counts.items() if count >= min_count]
        return cls(sorted(frequent, key=lambda word: (-counts[word], word)))

    @classmethod
    def load(cls, folder: Path) -> "Vocabulary":
        """Read the vocabulary that `save` wrote into the folder."""
        return cls(read_stored_json(folder / FILE, FORMAT)["words"])

    def save(self, folder: Path) -> None:
        stored: dict[str, Any] = {"format": FORMAT, "words": self.words}
        if self.kind:
            stored["kind"] = self.kind
        write_json(folder / FILE, stored)

    def __len__(self) -> int:
        return len(self._word_of_id)

    @property
    def identity(self) -> str:
        return digest(self.words)

    def encode(self, words: Sequence[str]) -> list[int]:
        return [self.numbers.get(word, self.unknown) for word in words]

    def reference(self, words: Sequence[str]) -> Sequence[Hashable]:
        """Return the ids and the end token. Unknown words stay strings, so they do not match each other."""
        return [*(self.numbers.get(word, word) for word in words), self.end]

    def decode(self, ids: Iterable[int]) -> str:
        return join_words([self._word_of_id[token_id] for token_id in ids])

    def words_of(self, caption: str) -> list[str]:
        """Split a caption into words. Text without spaces becomes the fewest known words that spell it."""
        return [word for piece in super().words_of(caption) for word in self._fewest_words(piece)]

    def _fewest_words(self, text: str) -> list[str]:
        if not is_unspaced(text):
            return [text]
        best: dict[int, list[str]] = {0: []}  # `best[n]` is the shortest list of words that spells `text[:n]`
        for end in range(1, len(text) + 1):
            splits = [
                [*words, text[start:end]] for start, words in best.items() if text[start:end] in self.numbers
            ]
            if splits:
                best[end] = min(splits, key=len)
        return best.get(len(text), [text])


class WholeCaptions(Vocabulary):
    """The tokenizer of the nearest-neighbour baseline: each training caption, as written, is one token."""

    kind = "captions"

    @classmethod
    def of(cls, images: Iterable[Iterable[str]]) -> Self:
        """Build the tokenizer from each training image's captions."""
        return cls(sorted({text for texts in images for text in texts}))

    def captions_of(self, image: Captioned) -> Sequence[Sequence[str]]:
        return [[text] for text in image.texts]

    def decode(self, ids: Iterable[int]) -> str:
        return " ".join(self._word_of_id[token_id] for token_id in ids)

    def words_of(self, caption: str) -> list[str]:
        return [caption]


# A limit in words is not enough for `target`, as a caption without spaces counts as one word.
MAX_SUBWORDS = 256


class Subwords(Tokenizer):
    """A pretrained model's own tokenizer. It keeps letter case and punctuation, and has no unknown token."""

    unknown = None
    max_target_tokens = MAX_SUBWORDS

    def __init__(self, base: Base, end_token: str) -> None:
        self.base, file = base, locate(base) / "tokenizer.json"
        try:
            self._tokenizer = tokenizers.Tokenizer.from_file(str(file))
        except Exception as error:  # the library has no error class of its own
            raise InputError(f"{file} is missing or damaged ({error}). Download it again.") from error
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._tokenizer.encode_special_tokens = True  # as ordinary text
        end = self._tokenizer.token_to_id(end_token)
        if end is None:
            raise InputError(f"{base['name']} cannot be used: its tokenizer has no {end_token}.")
        self.start = self.end = end

    def __len__(self) -> int:
        return self._tokenizer.get_vocab_size()

    @property
    def identity(self) -> str:
        return digest(self.base["revision"])

    def captions_of(self, image: Captioned) -> Sequence[Sequence[str]]:
        return [text.split() for text in image.texts]

    def encode(self, words: Sequence[str]) -> list[int]:
        """Return the ids of the caption. In the prompt, a space separates it from `Assistant:`."""
        return self.encode_text(" " + " ".join(words))

    def encode_text(self, text: str) -> list[int]:
        """Return the ids of a user's text. What looks like a special token is encoded as ordinary text."""
        return self._tokenizer.encode(text, add_special_tokens=False).ids

    def encode_template(self, text: str) -> list[int]:
        """Return the ids of a filled chat template, whose special tokens are real."""
        self._tokenizer.encode_special_tokens = False
        try:
            return self._tokenizer.encode(text).ids
        finally:
            self._tokenizer.encode_special_tokens = True

    def decode(self, ids: Iterable[int]) -> str:
        """Return the caption. If the ids stop in the middle of a character, that character is dropped."""
        text = self._tokenizer.decode(list(ids), skip_special_tokens=True)
        return " ".join(text.rstrip("\N{REPLACEMENT CHARACTER}").split())

    def save(self, folder: Path) -> None:
        write_json(folder / FILE, {"format": FORMAT, "base": self.base})


def load_tokenizer(folder: Path) -> Tokenizer:
    """Load the vocabulary in a model's folder. A pretrained model's `Subwords` come from `models.vlm`."""
    stored = read_stored_json(folder / FILE, FORMAT)
    if stored.get("kind") == WholeCaptions.kind:
        return WholeCaptions(stored["words"])
    return Vocabulary(stored["words"])
