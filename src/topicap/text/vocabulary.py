"""Words and their numbers."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from topicap.io.digests import digest
from topicap.io.files import read_stored_json, write_json

FORMAT = 1
FILE = "vocabulary.json"
END = 0  # ends a caption, and is also the input that starts one
UNKNOWN = 1


class Vocabulary:
    def __init__(self, words: Sequence[str]) -> None:
        self.words = list(words)
        self._spellings = ["<end>", "<unknown>", *words]
        self.numbers = {word: number for number, word in enumerate(words, UNKNOWN + 1)}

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

    def encode(self, tokens: Iterable[str]) -> list[int]:
        return [self.numbers.get(token, UNKNOWN) for token in tokens]

    def target(self, tokens: Sequence[str], most_words: int) -> list[int]:
        """What a model is trained to write for a caption: its first words, then the end token."""
        return [*self.encode(tokens[:most_words]), END]

    def decode(self, numbers: Iterable[int]) -> str:
        return " ".join(self._spellings[number] for number in numbers)
