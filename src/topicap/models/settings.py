"""The settings of the models."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from topicap.io.hints import one_of
from topicap.io.settings import Count, Natural, Section, Share

DECODERS = {
    "updown": "topicap.models.updown:UpDown",
    "aoanet": "topicap.models.aoanet:AoANet",
    "guided": "topicap.models.guided:GuidedDecoder",
}
ATTENTIONS = {
    "additive": "topicap.models.attention:AdditiveAttention",
    "multi-head": "topicap.models.attention:MultiHeadAttention",
    "clta": "topicap.models.clta:CLTA",
    "multi-head-clta": "topicap.models.clta:MultiHeadCLTA",
}
TOPIC_ATTENTIONS = ("clta", "multi-head-clta")  # those that are trained towards an LDA prior
READS = {
    "updown": (),
    "aoanet": ("heads", "refiner_layers"),
    "guided": ("order_embeddings", "mlp_width", "mu"),
    "additive": ("attention_width",),
    "multi-head": ("heads",),
    "clta": ("topics", "normalize"),
    "multi-head-clta": ("heads", "topics", "normalize"),
    "none": (),
}


class ModelSettings(Section):
    decoder: Annotated[str, AfterValidator(one_of(DECODERS))]
    attention: Annotated[str, AfterValidator(one_of([*ATTENTIONS, "none"]))]
    width: Count
    word_width: Count
    dropout: Share
    attention_width: Count = 512
    heads: Count = 8
    refiner_layers: Natural = 6
    topics: Annotated[Count, Field(ge=2)] = 128
    normalize: bool = False
    order_embeddings: bool = True
    mlp_width: Count = 1024
    mu: Annotated[Share, Field(gt=0)] = 0.5

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if self.attention == "none" and self.decoder in ("updown", "aoanet"):
            raise ValueError(f"the decoder {self.decoder} needs an attention")
        if self.width % self.heads and (self.decoder == "aoanet" or self.attention.startswith("multi-head")):
            raise ValueError(f"width ({self.width}) should be a multiple of heads ({self.heads})")
        return self

    def as_read(self) -> Self:
        """With every setting that neither the decoder nor the attention reads back at its default."""
        if self.decoder not in READS or self.attention not in READS:
            return self
        read = {*READS[self.decoder], *READS[self.attention]} - (
            {"mu"} if self.attention == "none" else set()
        )
        return self.only(read)
