"""A pretrained model's own tokenizer. It keeps letter case and punctuation, and has no unknown word."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from transformers import AutoTokenizer

from topicap.io.base_model import Base, locate
from topicap.io.digests import digest
from topicap.io.files import write_json
from topicap.text.tokenizer import Captioned, Tokenizer
from topicap.text.vocabulary import FILE, FORMAT

MOST_TOKENS = 256  # of a training caption. Without spaces, a whole caption counts as one word


class Subwords(Tokenizer):
    unknown = None

    def __init__(self, base: Base, end_token: str) -> None:
        self.base, self._own = base, AutoTokenizer.from_pretrained(locate(base), trust_remote_code=False)
        self.start = self.end = self._own.convert_tokens_to_ids(end_token)

    def __len__(self) -> int:
        return len(self._own)

    @property
    def identity(self) -> str:
        return digest(self.base["revision"])

    def captions_of(self, image: Captioned) -> Sequence[Sequence[str]]:
        return [text.split() for text in image.texts]

    def encode(self, words: Sequence[str]) -> list[int]:
        """The answer follows a colon and a space. A caption that spells a special token stays text."""
        found = self._own(" " + " ".join(words), add_special_tokens=False, split_special_tokens=True)
        return found["input_ids"][:MOST_TOKENS]

    def decode(self, numbers: Iterable[int]) -> str:
        """A caption that was cut within a character loses that character."""
        text = self._own.decode(list(numbers), skip_special_tokens=True, clean_up_tokenization_spaces=False)
        return " ".join(text.rstrip("\N{REPLACEMENT CHARACTER}").split())

    def save(self, folder: Path) -> None:
        write_json(folder / FILE, {"format": FORMAT, "base": self.base})
