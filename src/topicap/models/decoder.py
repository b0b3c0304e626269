"""The interface under every search and every objective: encode an image once, then step."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from topicap.features.store import Features
from topicap.models.attention import Attended
from topicap.models.fast.active import Rows
from topicap.models.settings import DECODERS, ModelSettings
from topicap.runtime.devices import send
from topicap.runtime.user_code import resolve

Memory = TypeVar("Memory")
State = tuple[Tensor, ...]  # each [N, ...], so that a search can drop and reorder rows of any decoder


@dataclass(frozen=True)
class Sizes:
    """What the data decides about a model's shape."""

    words: int
    pooled: int
    region: int
    guide: dict[str, Any] | None = None  # for a guided decoder, the sizes of the models that guide it


@dataclass(frozen=True)
class Images:
    pooled: Tensor  # [B, P]
    regions: Tensor  # [B, R, D]
    mask: Tensor | None = None  # [B, R], true at real regions; None where there is no padding

    @classmethod
    def stack(cls, features: Sequence[Features]) -> "Images":
        """Pad to the most regions. The batch stays in half precision until it is on its device."""
        counts = [len(image.regions) for image in features]
        regions = np.zeros((len(features), max(counts), features[0].regions.shape[1]), np.float16)
        for padded, image in zip(regions, features, strict=True):
            padded[: len(image.regions)] = image.regions
        mask = (
            None if min(counts) == max(counts) else torch.arange(max(counts)) < torch.tensor(counts)[:, None]
        )
        return cls(
            torch.from_numpy(np.stack([image.pooled for image in features])), torch.from_numpy(regions), mask
        )

    def to(self, device: torch.device) -> "Images":
        mask = None if self.mask is None else send(self.mask, device)
        return Images(send(self.pooled, device).float(), send(self.regions, device).float(), mask)

    def __len__(self) -> int:
        return len(self.regions)


class Step(NamedTuple):
    output: Tensor  # [N, width], what `logits` reads
    state: State
    hidden: Tensor  # [N, width], the state of the recurrent layer nearest the output
    attended: Attended | None = None


class Stepper(nn.Module, Generic[Memory]):
    """Anything that writes word by word, given a memory of what it writes about.

    Only `step` depends on the previous step. Training runs the other methods once, outside its loop.
    """

    to_words: nn.Linear  # the last layer of `logits`

    @torch.no_grad()
    def start_at_word_rates(self, captions: Iterable[Sequence[int]]) -> None:
        """Before training, set the output bias to each word's log frequency.

        From a zero bias, the quickest way to those rates is to saturate the recurrent state into a constant.
        Up-Down does just that, and then needs epochs to come back out.
        """
        counts = (
            np.bincount(np.fromiter(chain.from_iterable(captions), int), minlength=self.to_words.out_features)
            + 1
        )
        self.to_words.bias.copy_(torch.from_numpy(np.log(counts / counts.sum())))

    def start(self, memory: Memory, rows: Rows) -> State:
        raise NotImplementedError

    def read(self, words: Tensor) -> Tensor:
        """[N] -> [N, any], all that depends on the previous word alone."""
        raise NotImplementedError

    def step(self, memory: Memory, rows: Rows, word: Tensor, state: State) -> Step:
        """Advance each row by one word; `word` comes from `read`."""
        raise NotImplementedError

    def logits(self, output: Tensor) -> Tensor:
        """[N, width] -> [N, words]"""
        return self.to_words(output)


class Decoder(Stepper[Memory]):
    """A stepper that writes about images."""

    embed_word: nn.Module  # [N] -> [N, word_width]

    def __init__(self, settings: ModelSettings, sizes: Sizes) -> None:
        super().__init__()
        self.settings, self.sizes = settings, sizes

    def encode(self, images: Images) -> Memory:
        """All that depends on the image alone. Its captions and beams share the result."""
        raise NotImplementedError

    def readings(self) -> dict[str, float]:
        """Learned scalars that are worth a column in the training curve."""
        return {}


def build_decoder(settings: ModelSettings, sizes: Sizes) -> Decoder:
    return resolve(DECODERS[settings.decoder])(settings, sizes)
