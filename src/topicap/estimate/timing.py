"""What every timing needs: this machine's device, and a sample of the data or a stand-in for it."""

import platform
import subprocess
import sys
from collections.abc import Callable, Hashable
from itertools import chain, count
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch

from topicap.data.read import read_dataset
from topicap.data.scenes import write_scenes
from topicap.data.stored import Example
from topicap.estimate.stand_ins import COCO_OUTPUTS, coco_like_captions, coco_like_photograph
from topicap.pipeline.plan import Plan
from topicap.pipeline.stages.dataset import data_of
from topicap.pipeline.stages.download import add_download
from topicap.runtime.devices import choose_device, choose_precision, seconds, tune_for_steps, use_threads
from topicap.text.tokenizers import Vocabulary

T = TypeVar("T")
SAMPLE_IMAGES, SAMPLE_PHOTOGRAPHS = 1_000, 16
SECONDS_TO_TIME = 3.0  # for each kind of step, or as long as two steps take


class Cost(NamedTuple):
    seconds: float
    bytes: float = 0
    note: str = ""  # what was assumed and not timed


class Timer:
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
        """The training split's captions, and the image files."""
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
        return self.counts[split] * len(self.captions) / len(self.images)

    def once(self, key: Hashable, find: Callable[[], T]) -> T:
        """Jobs that differ only in their seed or their shard share a timing."""
        if key not in self._known:
            self._known[key] = find()
        return self._known[key]

    def seconds(self, work: Callable[[], object]) -> float:
        return seconds(work, self.device)

    def seconds_each(self, step: Callable[[int], object]) -> float:
        """The mean time of `step(1)`, `step(2)` and so on. `step(0)` warms the caches up."""
        step(0)
        total = 0.0
        for number in count(1):
            total += self.seconds(lambda: step(number))  # noqa: B023
            if number >= 2 and (total >= SECONDS_TO_TIME or number == 50):
                break
        return total / number

    def start_seconds(self, module: str) -> float:
        """Of a job's new process, until it has imported this module."""
        command = [sys.executable, "-c", f"import topicap.pipeline.job, {module}"]
        return self.once(module, lambda: self.seconds(lambda: subprocess.run(command, check=True)))
