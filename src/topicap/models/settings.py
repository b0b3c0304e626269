"""The settings of each decoder and attention module, and the lookup of both classes by name.

The built-in settings are here, and not in their models' files, so that checking a config does not import
torch.
"""

from collections.abc import Collection, Mapping
from functools import cache
from pkgutil import resolve_name
from types import MappingProxyType
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import AfterValidator, BaseModel, Field, model_validator

from topicap.io.errors import one_of
from topicap.io.settings import Count, NonNegativeInt, Section, Share, SmallCount, Width
from topicap.runtime.user_code import REGISTERED, Code, UserClass, import_class, is_class_name


class ModelSettings(Section):
    """The keys of `model` that every decoder and attention has. A subclass adds its own."""

    decoder: str
    attention: str
    width: Width
    word_width: Width
    dropout: Share

    user_classes: ClassVar[Mapping[str, UserClass]] = MappingProxyType({})  # by their names in the config

    def class_named(self, name: str) -> Any:
        """Return the built-in or user's decoder or attention class that has this name in the config."""
        built_in = (DECODERS | ATTENTIONS).get(name)
        return resolve_name(built_in.class_name) if built_in else self.user_classes[name].cls

    @property
    def code(self) -> dict[str, str]:
        """Return a digest of the source code of each user's class, by the class's name in the config."""
        return {name: found.digest for name, found in self.user_classes.items()}


class AdditiveSettings(ModelSettings):
    attention_width: Width = 512


class MultiHeadSettings(ModelSettings):
    heads: Count = 8

    @model_validator(mode="after")
    def _heads_divide_the_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width ({self.width}) should be a multiple of heads ({self.heads})")
        return self


class CLTASettings(ModelSettings):
    """The settings of CLTA. A model that has them is trained towards an LDA prior."""

    topics: Annotated[Width, Field(ge=2)] = 128
    normalize: bool = False


class MultiHeadCLTASettings(CLTASettings, MultiHeadSettings):
    pass


class UpDownSettings(ModelSettings):
    @model_validator(mode="after")
    def _has_an_attention(self) -> Self:
        if self.attention == "none":
            raise ValueError(f"the decoder {self.decoder} needs an attention")
        return self


class AoANetSettings(UpDownSettings, MultiHeadSettings):
    refiner_layers: Annotated[NonNegativeInt, Field(le=100)] = 6


class GuidedSettings(ModelSettings):
    """The settings of the guided decoder, which gets a trained topic classifier and order embeddings."""

    order_embeddings: bool = True
    one_topic: bool = False
    mlp_width: Width = 1024
    mu: Annotated[Share, Field(gt=0)] = 0.5

    @model_validator(mode="before")
    @classmethod
    def _no_mu_without_attention(cls, values: dict[str, Any]) -> dict[str, Any]:
        """Drop `mu` if there is no attention, because it then has no effect and must not change the hash."""
        return {key: value for key, value in values.items() if key != "mu" or values["attention"] != "none"}


class TransformerSettings(UpDownSettings, MultiHeadSettings):
    encoder_layers: Annotated[NonNegativeInt, Field(le=100)] = 6
    decoder_layers: Annotated[Count, Field(le=100)] = 6
    feed_forward_width: Width = 2048
    region_dropout: Share = 0.5


class _WithoutLayers(ModelSettings):
    """The settings of a decoder that builds no layers of its own, and so needs no widths."""

    width: Width = 1
    word_width: Width = 1
    dropout: Share = 0.0

    @model_validator(mode="after")
    def _has_no_attention(self) -> Self:
        if self.attention != "none":
            raise ValueError(f"the decoder {self.decoder} takes `attention: none`")
        return self


LORA_TARGETS = {
    "qvo": ("q_proj", "v_proj", "o_proj"),
    "all": ("q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"),
}


class PretrainedSettings(_WithoutLayers):
    """The settings of a pretrained decoder. The backbone of the row's features names the model."""

    prompt: str = "Give a brief caption."
    rank: SmallCount = 8
    layers: Literal["qvo", "all"] = "qvo"  # a key of `LORA_TARGETS`
    adapt_prompt: bool = True  # if false, the adapters act only on the caption's tokens


class NearestSettings(_WithoutLayers):
    neighbours: SmallCount = 10


class BuiltIn(NamedTuple):
    class_name: str
    settings: type[ModelSettings]


DECODERS = {
    "updown": BuiltIn("topicap.models.updown:UpDown", UpDownSettings),
    "aoanet": BuiltIn("topicap.models.aoanet:AoANet", AoANetSettings),
    "guided": BuiltIn("topicap.models.guided:GuidedDecoder", GuidedSettings),
    "transformer": BuiltIn("topicap.models.transformer:Transformer", TransformerSettings),
    "pretrained": BuiltIn("topicap.models.vlm.decoder:Pretrained", PretrainedSettings),
    "nearest": BuiltIn("topicap.models.nearest:Nearest", NearestSettings),
}
ATTENTIONS = {
    "additive": BuiltIn("topicap.models.attention:AdditiveAttention", AdditiveSettings),
    "multi-head": BuiltIn("topicap.models.attention:MultiHeadAttention", MultiHeadSettings),
    "clta": BuiltIn("topicap.models.clta:CLTA", CLTASettings),
    "multi-head-clta": BuiltIn("topicap.models.clta:MultiHeadCLTA", MultiHeadCLTASettings),
    "mean": BuiltIn("topicap.models.attention:MeanRegion", ModelSettings),
    "none": BuiltIn("", ModelSettings),
}
# A stored model or run may hold these keys although its decoder and attention do not read them.
_SPARE_STORED_KEYS = (
    *("attention_width", "heads", "refiner_layers", "topics", "normalize"),
    *("order_embeddings", "mlp_width", "mu"),
)


class _Choice(BaseModel):
    decoder: Annotated[str, AfterValidator(lambda n: n if is_class_name(n) else one_of(DECODERS)(n))]
    attention: Annotated[str, AfterValidator(lambda n: n if is_class_name(n) else one_of(ATTENTIONS)(n))]


def settings_class(values: Mapping[str, Any], code: Code = REGISTERED) -> type[ModelSettings]:
    """Return a settings class with the keys of both the decoder and the attention that `values` names."""
    choice = _Choice.model_validate(values)
    bases, users = [], {}
    for name, built_in, base in (
        (choice.decoder, DECODERS, "topicap.models.decoder:Decoder"),
        (choice.attention, ATTENTIONS, "topicap.models.attention:Attention"),
    ):
        if name in built_in:
            bases.append(built_in[name].settings)
        else:
            users[name] = import_class(name, resolve_name(base), code)
            bases += [vars(cls)["Settings"] for cls in users[name].cls.__mro__ if "Settings" in vars(cls)]
    return _combined(tuple(dict.fromkeys(bases)), tuple(users.items()))


@cache
def _combined(bases: tuple[type, ...], users: tuple[tuple[str, UserClass], ...]) -> type[ModelSettings]:
    """Return a subclass of all the `bases`, which also records the user's classes."""
    leaves = [base for base in bases if not any(issubclass(b, base) for b in bases if b is not base)]
    return type("ModelSettings", tuple(leaves), {"user_classes": dict(users), "__module__": __name__})


def model_settings(
    values: Mapping[str, Any], code: Code = REGISTERED, optional: Collection[str] = ()
) -> ModelSettings:
    """Validate the keys of `model`.

    A key that neither the decoder nor the attention reads is an error, unless it is in `optional`.
    """
    cls = settings_class(values, code)
    ignored = set(optional) - cls.model_fields.keys()
    return cls.model_validate({key: value for key, value in values.items() if key not in ignored})


def stored_model_settings(values: Mapping[str, Any], code: Code = REGISTERED) -> ModelSettings:
    """Validate the keys of `model` in a model.json or in a run's settings.json."""
    return model_settings(values, code, optional=_SPARE_STORED_KEYS)
