"""What the stages that use torch have in common."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from topicap.data.dataset import Split
from topicap.data.stored import Example, read_split
from topicap.devices import choose_device, choose_precision, tune_for_steps, use_threads
from topicap.errors import InputError, some_of
from topicap.features.store import FeatureStore
from topicap.runs.job import Job
from topicap.runs.records import read_record, write_record
from topicap.settings.schema import ComputeSettings
from topicap.training.loop import Run


def hardware(job: Job) -> tuple[ComputeSettings, torch.device, int]:
    compute = ComputeSettings(**job.context["compute"])
    tune_for_steps()
    return compute, choose_device(compute.device), use_threads(job.threads)


def record_skipped(folder: Path, images: Sequence[tuple[str, str]]) -> None:
    """Note the key and the file of each image that extraction was allowed to pass over."""
    write_record(folder, "skipped", images=[{"key": key, "file": file} for key, file in images])


def skipped_keys(store: FeatureStore) -> list[str]:
    return [image["key"] for image in read_record(store.folder, "skipped")["images"]]


def examples_with_features(job: Job, store: FeatureStore, split: Split) -> list[Example]:
    """A split's images, less the skipped ones. Any other that lacks features is an error."""
    skipped = {"", *skipped_keys(store)}  # the missing and the unreadable
    examples = [example for example in read_split(job.inputs["dataset"], split) if example.key not in skipped]
    if lacking := [example.file for example in examples if example.key not in store]:
        raise InputError(
            f"{store.folder} has no features for {some_of(lacking)}. "
            "Delete its files `done` and `finished.json` to extract what it lacks."
        )
    if not examples:
        raise InputError(f"None of the images of the {split} split is there and readable.")
    return examples


def pooled_features(store: FeatureStore, images: Sequence[Example]) -> torch.Tensor:
    return torch.from_numpy(np.stack([store[image.key].pooled for image in images])).float()


def training_run(job: Job) -> Run:
    compute, device, _ = hardware(job)
    precision = choose_precision(compute.precision, device)
    return Run(job.settings["seed"], device, precision, job.checkpoint, 60 * compute.checkpoint_minutes)
