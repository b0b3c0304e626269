"""The tokenizer of whole words, which are counted in the training captions."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path

from topicap.io.digests import digest
from topicap.io.files import read_stored_json, write_json
from topicap.text.tokenizer import Tokenizer
from topicap.text.unspaced import is_unspaced, join_words

FORMAT = 1
FILE = "vocabulary.json"


class Vocabulary(Tokenizer):
    kind = ""  # a subclass names itself in the file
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
        write_json(
            folder / FILE,
            {"format": FORMAT, "words": self.words} | ({"kind": self.kind} if self.kind else {}),
        )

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
        return join_words([self._spellings[number] for number in numbers])

    def words_of(self, caption: str) -> list[str]:
        """Text without spaces is split into the fewest words of the vocabulary that spell it."""
        return [word for piece in caption.split() for word in self._fewest_words(piece)]

    def _fewest_words(self, text: str) -> list[str]:
        if not is_unspaced(text):
            return [text]
        best: dict[int, list[str]] = {0: []}  # for each start of the text that words can spell
        for end in range(1, len(text) + 1):
            if ways := [[*words, text[at:end]] for at, words in best.items() if text[at:end] in self.numbers]:
                best[end] = min(ways, key=len)
        return best.get(len(text), [text])
