"""What training and the searches need to know of a model's tokens."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path
from typing import Protocol


class Captioned(Protocol):
    @property
    def texts(self) -> Sequence[str]: ...
    @property
    def tokens(self) -> Sequence[Sequence[str]]: ...


class Tokenizer(ABC):
    start: int  # the decoder's first input
    end: int  # ends a caption
    unknown: int | None  # a search never writes it

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def identity(self) -> str:
        """A digest that is stored with the weights, so that they refuse another tokenizer."""

    @abstractmethod
    def encode(self, words: Sequence[str]) -> list[int]: ...

    @abstractmethod
    def decode(self, numbers: Iterable[int]) -> str: ...

    @abstractmethod
    def save(self, folder: Path) -> None: ...

    def captions_of(self, image: Captioned) -> Sequence[Sequence[str]]:
        """An image's true captions, each as the words that this tokenizer encodes."""
        return image.tokens

    def words_of(self, caption: str) -> list[str]:
        """The words of a caption that `decode` wrote."""
        return caption.split()

    def target(self, words: Sequence[str], most_words: int) -> list[int]:
        """What a model is trained to write for a caption: its first words, then the end token."""
        return [*self.encode(words[:most_words]), self.end]

    def reference(self, words: Sequence[str]) -> Sequence[Hashable]:
        """A true caption as the self-critical reward reads it, with the end token."""
        return [*self.encode(words), self.end]
