"""The tokenizer of a model that copies: each training caption is one token, as its author wrote it."""

from collections.abc import Iterable, Sequence
from typing import Self

from topicap.text.tokenizer import Captioned
from topicap.text.vocabulary import Vocabulary


class WholeCaptions(Vocabulary):
    kind = "captions"

    @classmethod
    def of(cls, images: Iterable[Iterable[str]]) -> Self:
        return cls(sorted({text for texts in images for text in texts}))

    def captions_of(self, image: Captioned) -> Sequence[Sequence[str]]:
        return [[text] for text in image.texts]

    def decode(self, numbers: Iterable[int]) -> str:
        return " ".join(self._spellings[number] for number in numbers)

    def words_of(self, caption: str) -> list[str]:
        return [caption]
