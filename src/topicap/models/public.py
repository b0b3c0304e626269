# ruff: noqa: F401
"""The public names of `topicap.models`, which that package imports from here on first use."""

from topicap.features.backbones import Backbone
from topicap.features.backbones.base import Preprocessing
from topicap.models.aoanet import AoANet
from topicap.models.attention import (
    AdditiveAttention,
    Attended,
    Attention,
    MultiHeadAttention,
    Prepared,
    build_attention,
    softmax_over_regions,
)
from topicap.models.clta import CLTA, MultiHeadCLTA
from topicap.models.decoder import Decoder, Images, Prediction, Sizes, State, Step
from topicap.models.guided import GuidedDecoder
from topicap.models.kernels.captions import ActiveCaptions, Captions
from topicap.models.settings import ModelSettings
from topicap.models.transformer import Transformer
from topicap.models.updown import UpDown
