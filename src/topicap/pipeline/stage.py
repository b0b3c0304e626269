"""The base classes of all stages. A stage has typed settings, inputs, output files, and a `run` method."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, TypeVar

from topicap.io.errors import InputError
from topicap.io.settings import NonNegativeInt, Section
from topicap.runtime.gpu_sharing import GpuLease
from topicap.runtime.nvidia import unusable_gpu
from topicap.runtime.settings import ComputeSettings
from topicap.training.curve import Curve
from topicap.training.settings import Schedule

if TYPE_CHECKING:
    import torch

    from topicap.training.loop import TrainingSetup
    from topicap.training.task import Task

T = TypeVar("T")
CHECKPOINT = "checkpoint.pt"
LAST_STATE = "last.pt"  # a finished run's last checkpoint, from which a run with more epochs can continue
MODEL = ("model/model.json", "model/weights.safetensors")


class Role(Enum):
    """The kind of a stage's field. Each value is a key of a run's `settings.json`."""

    SETTING = "settings"
    INPUT = "inputs"
    UNHASHED = "context"


Input = Annotated[T, Role.INPUT]  # the folder of another run, or a tuple of such folders
Unhashed = Annotated[T, Role.UNHASHED]  # a value that does not affect the result, such as a path or a device


@dataclass(frozen=True)
class Job:
    """What a stage's `run` method is given: the folder to write to, and its share of the hardware."""

    folder: Path
    threads: int = 1
    lease: GpuLease | None = None  # `set_up_device` takes it; None if the job has its devices already
    needs_gpu: bool = False  # if so, `compute.device: auto` does not fall back to the CPU

    @property
    def work_dir(self) -> Path:
        return self.folder.parents[1]


class Stage(Section):
    """One kind of work, such as building the vocabulary.

    A field that is neither an `Input` nor `Unhashed` is a setting. A run's hash covers its inputs, the
    stage's version, and the settings that differ from their defaults.
    """

    rule: ClassVar[str]  # the name of its Snakemake rule, and of its folder in `work/`
    version: ClassVar[int]  # Raise this when the results change: Snakemake cannot see edits to the library.
    files: ClassVar[tuple[str, ...]]  # glob patterns; a finished run has a file for each
    optional_files: ClassVar[tuple[str, ...]] = ()
    evaluates: ClassVar[str] = ""  # the input that the stage measures; rebuilding that input reruns the stage

    cost: ClassVar[str] = "reading"  # how `topicap estimate` forecasts it: a key of `estimate.jobs.COSTS`
    in_report: ClassVar[bool] = True  # whether report.html lists its runs among those behind a row
    shows_settings: ClassVar[bool] = True  # in `topicap runs`; False if they are only digests and lists

    def run(self, job: Job) -> None:
        """Write the stage's files to `job.folder`."""
        raise NotImplementedError

    @classmethod
    def files_in(cls, folder: Path) -> tuple[str, ...]:
        """Return the patterns of the files that the run in `folder` must have."""
        return cls.files

    @classmethod
    def subclass_for(cls, settings: dict[str, Any]) -> type["Stage"]:
        """Return the class that reads a run with these stored settings. Most stages have only one class."""
        return cls

    def preflight_errors(self, folder: Path) -> Iterator[str]:
        """Yield a message for each thing that this machine lacks to run the job."""
        yield from ()

    def disk_bytes(self, work_dir: Path, images: int) -> dict[Path, int]:
        """Return the bytes that the job writes below each folder. Err low: too little room stops the run."""
        return {}

    @classmethod
    @cache
    def keys(cls, role: Role) -> dict[str, str]:
        """Return the fields that have this role, each mapped to its name in hashes and `settings.json`."""
        found = {}
        for name, field in cls.model_fields.items():
            marks = [mark for mark in field.metadata if isinstance(mark, Role)]
            if role is (marks[0] if marks else Role.SETTING):
                found[name] = field.serialization_alias or name
        return found

    def dump(self, role: Role, **options: Any) -> dict[str, Any]:
        """Return the fields that have this role, as JSON values."""
        return self.model_dump(mode="json", include=set(self.keys(role)), by_alias=True, **options)

    @property
    def inputs(self) -> dict[str, Path]:
        """Return the input folders by name. A tuple `members` gives `members.0`, `members.1` and so on."""
        found: dict[str, Path] = {}
        for name, key in self.keys(Role.INPUT).items():
            folders = getattr(self, name)
            if isinstance(folders, tuple):
                found |= {f"{key}.{number}": folder for number, folder in enumerate(folders)}
            elif folders:
                found[key] = folders
        return found


class TorchStage(Stage):
    """A stage that runs a network, on a GPU if there is one."""

    compute: Unhashed[ComputeSettings]

    several_gpus: ClassVar[bool] = False  # whether it runs a worker on each of `compute.gpus` GPUs
    # Set this if the stage leaves most of a GPU unused, and starts no other process that uses the GPU.
    shares_gpu: ClassVar[bool] = False

    def set_up_device(self, job: Job) -> "torch.device":
        """Wait for room on a GPU, and return the device to use. Load the data before calling this."""
        import torch

        from topicap.runtime.devices import choose_device

        # The check before the first job cannot see the node of a cluster's job.
        if not torch.cuda.is_available() and (message := unusable_gpu(self.compute.device, job.needs_gpu)):
            raise InputError(message)
        leased = job.lease.take() if job.lease else []
        device = choose_device(self.compute.device)
        if device.type == "cuda" and leased and leased[0] != device.index:
            # A library may have read CUDA_VISIBLE_DEVICES by now, so setting that would have no effect.
            device = torch.device("cuda", leased[0])
            torch.cuda.set_device(device)
        return device


class TrainingStage(TorchStage):
    """A stage that trains a model. It resumes from its checkpoint, and its damaged runs are never deleted."""

    seed: NonNegativeInt

    criterion: ClassVar[str]  # the column of curve.csv that picks the best epoch
    shares_gpu: ClassVar[bool] = True

    @property
    def epochs(self) -> int:
        return next(value.epochs for _, value in self if hasattr(value, "epochs"))

    def up_to(self, epochs: int) -> dict[str, Any]:
        """Return the settings that affect the first `epochs` epochs."""
        keys = self.keys(Role.SETTING)
        schedules = {keys[name]: value.up_to(epochs) for name, value in self if isinstance(value, Schedule)}
        return self.dump(Role.SETTING) | schedules

    def has_stopped(self, curve: Curve) -> bool:
        """Return whether early stopping would have ended a run that had this training curve."""
        return False

    def train(self, job: Job, make_task: Callable[[], "Task"]) -> None:
        """Build the task on the CPU, then take the GPU and train. Other jobs use the GPU in the meantime."""
        import torch

        from topicap.training import loop

        torch.manual_seed(self.seed)  # `make_task` draws the initial weights.
        task = make_task()
        task.prepare()
        loop.train(lambda: task, self.set_up_training(job))

    def set_up_training(self, job: Job) -> "TrainingSetup":
        """Take the device, and return what the training loop needs to know of the job."""
        from topicap.runtime.devices import choose_precision
        from topicap.training.loop import TrainingSetup

        device = self.set_up_device(job)
        precision = choose_precision(self.compute.precision, device)
        checkpoint_seconds = 60 * self.compute.checkpoint_minutes
        return TrainingSetup(self.seed, device, precision, job.folder / CHECKPOINT, checkpoint_seconds)
