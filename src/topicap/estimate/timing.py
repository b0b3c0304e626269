"""Time code on this machine's device, on a sample of the data or on synthetic data of COCO's shape."""

import platform
import subprocess
import sys
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import chain, count
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from topicap.data.read import read_dataset
from topicap.data.scenes import write_scenes
from topicap.data.stored import Example
from topicap.models.decoder import StepDecoder
from topicap.pipeline.plan import Plan
from topicap.pipeline.stages.dataset import data_of
from topicap.pipeline.stages.download import add_download
from topicap.runtime.devices import choose_device, choose_precision, seconds, tune_for_steps, use_threads
from topicap.text.tokenizers import Vocabulary

T = TypeVar("T")
SAMPLE_IMAGES, SAMPLE_PHOTOGRAPHS = 1_000, 16
SECONDS_TO_TIME = 3.0  # how long each kind of step is repeated; at least two steps are always timed


class Cost(NamedTuple):
    """The time that a job takes, and the disk space that its result takes."""

    seconds: float
    bytes: float = 0
    note: str = ""  # what was assumed and not timed


class Timer:
    """Times pieces of work, and holds the sample of data that they run on.

    The sample comes from the config's dataset. If COCO has not been downloaded yet, it is synthetic.
    """

    def __init__(self, plan: Plan, scratch: Path) -> None:
        self.plan, self.scratch, self.compute = plan, scratch, plan.settings.compute
        tune_for_steps()
        self.device, self.threads = choose_device(self.compute.device), use_threads(self.compute.threads)
        self.counts = data_of(plan).counts
        self._known: dict[Hashable, Any] = {}
        started, rng = perf_counter(), np.random.default_rng(0)
        if add_download(plan):
            captions, self.photographs = coco_like_captions(SAMPLE_IMAGES), [coco_like_photograph(scratch)]
            self.vocabulary = Vocabulary([f"w{number}" for number in range(COCO_OUTPUTS - 2)])
            self.reading_seconds = (perf_counter() - started) * sum(self.counts.values()) / SAMPLE_IMAGES
        else:
            captions, files = self._read()
            self.photographs = [files[n] for n in rng.permutation(len(files))[:SAMPLE_PHOTOGRAPHS]]
            self.photographs = self.photographs or [coco_like_photograph(scratch)]
            self.vocabulary = Vocabulary.count(chain(*captions), plan.settings.text.min_count)
            self.reading_seconds = perf_counter() - started
        chosen = [captions[n] for n in rng.permutation(len(captions))[:SAMPLE_IMAGES]]
        self.images = [
            Example(n, n, "", str(n % SAMPLE_PHOTOGRAPHS), [" ".join(words) for words in image], image)
            for n, image in enumerate(chosen)
        ]
        self.captions = [words for image in chosen for words in image]

    def _read(self) -> tuple[list[list[list[str]]], list[Path]]:
        """Return the tokenized captions of each training image, and the paths of all image files."""
        source = self.plan.settings.dataset
        if source.path:
            dataset = read_dataset(source.path, **source.reading, open_images=False)
        else:
            write_scenes(self.scratch / "scenes", source.scenes.model_dump(), source.seed)
            dataset = read_dataset(self.scratch / "scenes", open_images=False)
        train = (i for i in (*dataset.images, *dataset.missing) if i.split == "train" and i.captions)
        captions = [[list(caption.tokens) for caption in image.captions] for image in train]
        return captions, [dataset.root / image.file for image in dataset.images]

    def hardware(self) -> str:
        """Return the name of the device that is being timed, such as "NVIDIA H100 in bfloat16, ..."."""
        precision = str(choose_precision(self.compute.precision, self.device)).removeprefix("torch.")
        if self.device.type == "cuda":
            return (
                f"{torch.cuda.get_device_name(self.device)} in {precision}, with {self.threads} CPU threads"
            )
        if self.device.type == "mps":
            return f"Apple's GPU (MPS) in {precision}, with {self.threads} CPU threads"
        vector_unit = torch.backends.cpu.get_cpu_capability()
        return f"the CPU ({platform.machine()}, {vector_unit}) in {precision}, with {self.threads} threads"

    def captions_in(self, split: str) -> float:
        """Return the expected number of captions in a split."""
        return self.counts[split] * len(self.captions) / len(self.images)

    def once(self, key: Hashable, find: Callable[[], T]) -> T:
        """Return `find()`, cached under `key`, so that jobs which differ only in seed share a timing."""
        if key not in self._known:
            self._known[key] = find()
        return self._known[key]

    def seconds(self, work: Callable[[], object]) -> float:
        return seconds(work, self.device)

    def seconds_each(self, step: Callable[[int], object]) -> float:
        """Return the mean time of `step(1)`, `step(2)` and so on, after `step(0)` as a warm-up."""
        step(0)
        total = 0.0
        for number in count(1):
            total += self.seconds(lambda: step(number))  # noqa: B023
            if number >= 2 and (total >= SECONDS_TO_TIME or number == 50):
                break
        return total / number

    def start_seconds(self, module: str) -> float:
        """Return the time that a job's new process takes to start and to import this module."""
        command = [sys.executable, "-c", f"import topicap.pipeline.job, {module}"]
        return self.once(module, lambda: self.seconds(lambda: subprocess.run(command, check=True)))


COCO_OUTPUTS, CAPTIONS_PER_IMAGE = 9_488, 5


def coco_like_captions(images: int) -> list[list[list[str]]]:
    """Return five synthetic captions for each image, with COCO's lengths and Zipf-distributed words."""
    rng = np.random.default_rng(0)
    lengths = 8 + rng.negative_binomial(2, 0.45, images * CAPTIONS_PER_IMAGE)  # their mean is 10.4
    chances = np.arange(1, COCO_OUTPUTS) ** -1.25
    words = rng.choice(len(chances), lengths.sum(), p=chances / chances.sum())
    captions = [[f"w{word}" for word in caption] for caption in np.split(words, lengths.cumsum()[:-1])]
    return [captions[at : at + CAPTIONS_PER_IMAGE] for at in range(0, len(captions), CAPTIONS_PER_IMAGE)]


def coco_like_photograph(folder: Path) -> Path:
    """Write a JPEG of a typical COCO size (640 × 480, about 160 kB), and return its path."""
    noise = np.random.default_rng(0).integers(256, size=(120, 160, 3), dtype=np.uint8)
    Image.fromarray(noise).resize((640, 480)).save(folder / "photograph.jpg", quality=85)
    return folder / "photograph.jpg"


def imitate_caption_lengths(
    decoder: StepDecoder, captions: Iterable[Sequence[str]], end: int, max_words: int
) -> None:
    """Patch an untrained decoder so that its captions have the same lengths as these real ones.

    With random weights it would never emit the end token, and decoding would be timed at the maximum length.
    """
    lengths = np.array([len(caption) for caption in captions])
    chances = [(lengths == at).sum() / max((lengths >= at).sum(), 1) for at in range(max_words)]
    start, next_logits, position = decoder.start, decoder.next_logits, iter(chances)

    def restart(*arguments: object) -> object:
        nonlocal position
        position = iter(chances)
        return start(*arguments)  # type: ignore[arg-type]

    def decide(*arguments: object) -> tuple[Tensor, object]:
        logits, state = next_logits(*arguments)  # type: ignore[arg-type]
        ends = torch.rand(len(logits), device=logits.device) < next(position)
        logits[:, end] = 60 * ends - 30
        return logits, state

    decoder.start, decoder.next_logits = restart, decide  # type: ignore[assignment, method-assign]
