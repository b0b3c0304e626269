# ruff: noqa: F401
"""What `topicap.models` offers, each name from its own file."""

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
from topicap.models.kernels.active import ActiveCaptions
from topicap.models.kernels.captions import Captions
from topicap.models.settings import ModelSettings
from topicap.models.transformer import Transformer
from topicap.models.updown import UpDown
