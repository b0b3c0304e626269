"""The settings of a search, other than its beam size, and what a user can ask of a caption."""

from typing import Annotated, Self

from pydantic import BaseModel, Field, model_validator

from topicap.io.settings import Count, Factor, NonNegativeInt, Number, Positive, Section, SmallCount


class SearchSettings(Section):
    length_penalty: Annotated[float, Field(ge=0, le=10), Number] = 0.0
    no_repeat_ngram: SmallCount | None = None
    groups: SmallCount = 1
    diversity: Annotated[float, Field(ge=0), Number] = 0.5
    top_k: Count | None = None
    top_p: Factor | None = None
    temperature: Positive = 1.0
    seed: NonNegativeInt = 0

    @property
    def samples(self) -> bool:
        """Return whether these settings ask for sampling, and not for beam search."""
        return self.top_k is not None or self.top_p is not None

    @model_validator(mode="after")
    def _is_one_search(self) -> Self:
        if self.samples and self.groups > 1:
            raise ValueError(
                "`groups` is for beam search, and `top_k` and `top_p` are for sampling. Choose one"
            )
        if self.temperature != 1 and not self.samples:
            raise ValueError(
                "`temperature` is for sampling. Give `top_k` or `top_p` too; `top_p: 1` keeps all words"
            )
        return self


Text = Annotated[str, Field(pattern=r"\S", max_length=2000)]


class Steering(BaseModel, frozen=True):
    """What a user asks of a loaded model's captions. These are not keys of the config."""

    prompt: Text | None = None  # for a pretrained model, in place of the instruction that it was tuned with
    start_with: Text | None = None  # the first words of every caption
    max_words: SmallCount | None = None


PLAIN = SearchSettings()  # ordinary beam search
UNSTEERED = Steering()
