"""The tokenizer of whole words, which are counted in the training captions."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path

from topicap.io.digests import digest
from topicap.io.files import read_stored_json, write_json
from topicap.text.tokenizer import Tokenizer

FORMAT = 1
FILE = "vocabulary.json"


class Vocabulary(Tokenizer):
    start = end = 0
    unknown: int = 1

    def __init__(self, words: Sequence[str]) -> None:
        self.words = list(words)
        self._spellings = ["<end>", "<unknown>", *words]
        self.numbers = {word: number for number, word in enumerate(words, self.unknown + 1)}

    @classmethod
    def count(cls, captions: Iterable[Sequence[str]], min_count: int) -> "Vocabulary":
        """The words seen `min_count` times or more, commonest first."""
        counts = Counter(word for caption in captions for word in caption)
        return cls(sorted((w for w, n in counts.items() if n >= min_count), key=lambda w: (-counts[w], w)))

    @classmethod
    def load(cls, folder: Path) -> "Vocabulary":
        return cls(read_stored_json(folder / FILE, FORMAT)["words"])

    def save(self, folder: Path) -> None:
        write_json(folder / FILE, {"format": FORMAT, "words": self.words})

    def __len__(self) -> int:
        return len(self._spellings)

    @property
    def identity(self) -> str:
        return digest(self.words)

    def encode(self, words: Sequence[str]) -> list[int]:
        return [self.numbers.get(word, self.unknown) for word in words]

    def reference(self, words: Sequence[str]) -> Sequence[Hashable]:
        """Unknown words keep their spelling, so that they stay distinct."""
        return [*(self.numbers.get(word, word) for word in words), self.end]

    def decode(self, numbers: Iterable[int]) -> str:
        return " ".join(self._spellings[number] for number in numbers)
