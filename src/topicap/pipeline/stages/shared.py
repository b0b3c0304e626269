"""What the stages that use torch have in common."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from topicap.data.dataset import Split
from topicap.data.stored import Example, read_split
from topicap.features.local_copy import local_copy
from topicap.features.store import FeatureStore
from topicap.io.errors import InputError, some_of
from topicap.io.records import read_record, write_record
from topicap.pipeline.job import Job
from topicap.runtime.devices import choose_device, choose_precision, tune_for_steps, use_threads
from topicap.runtime.settings import ComputeSettings
from topicap.training.loop import TrainingSetup


def hardware(job: Job) -> tuple[ComputeSettings, torch.device, int]:
    compute = ComputeSettings(**job.context["compute"])
    tune_for_steps()
    return compute, choose_device(compute.device), use_threads(job.threads)


def open_store(job: Job) -> FeatureStore:
    """For training, which reads all of it in every epoch."""
    folder, place = job.inputs["features"], job.context["compute"].get("local_copy")
    return FeatureStore(local_copy(folder, place) if place else folder)


def require_skipping(job: Job, what: str, faults: Sequence[str]) -> None:
    if faults and not job.context["dataset"]["skip_bad_images"]:
        raise InputError(
            f"{len(faults):,} of the images {what}:\n  "
            + "\n  ".join(faults[:20])
            + "\nReplace them, or set dataset.skip_bad_images to true. The others' features are kept."
        )
    if not any(job.folder.glob("*.arrow")):
        raise InputError(
            f"All of the images {what}, such as {faults[0] if faults else 'those that are missing'}"
        )


def record_skipped(folder: Path, images: Sequence[tuple[str, str]]) -> None:
    """Note the key and the file of each image that extraction was allowed to pass over."""
    write_record(folder, "skipped", images=[{"key": key, "file": file} for key, file in images])


def skipped_keys(store: FeatureStore) -> list[str]:
    return [image["key"] for image in read_record(store.folder, "skipped")["images"]]


def examples_with_features(job: Job, store: FeatureStore, split: Split) -> list[Example]:
    """A split's images, less the skipped ones. Any other that lacks features is an error."""
    skipped = {"", *skipped_keys(store)}  # the missing and the unreadable
    keyed = (
        replace(example, key=store.key_of(example)) for example in read_split(job.inputs["dataset"], split)
    )
    examples = [example for example in keyed if example.key not in skipped]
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


def training_run(job: Job) -> TrainingSetup:
    compute, device, _ = hardware(job)
    precision = choose_precision(compute.precision, device)
    return TrainingSetup(
        job.settings["seed"], device, precision, job.checkpoint, 60 * compute.checkpoint_minutes
    )
