"""What every stage is made of: typed settings, named inputs, the files that it writes, and its function."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from functools import cache
from pathlib import Path
from pkgutil import iter_modules, resolve_name
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, TypeVar

from topicap.io.errors import InputError
from topicap.io.settings import Natural, Section
from topicap.pipeline import stages
from topicap.runtime.nvidia import unusable_gpu
from topicap.runtime.settings import ComputeSettings
from topicap.training.curve import Curve
from topicap.training.settings import Schedule

if TYPE_CHECKING:
    import torch

    from topicap.training.loop import TrainingSetup

T = TypeVar("T")
CHECKPOINT = "checkpoint.pt"
LAST_STATE = "last.pt"  # a finished run's last checkpoint, from which a longer run goes on
MODEL = ("model/model.json", "model/weights.safetensors")


class Role(Enum):
    """Each value is a key of a run's `settings.json`."""

    SETTING = "settings"
    INPUT = "inputs"
    UNHASHED = "context"


Input = Annotated[T, Role.INPUT]  # the folder of another run, or a tuple of them
Unhashed = Annotated[T, Role.UNHASHED]  # what the result does not depend on: paths and hardware


@dataclass(frozen=True)
class Job:
    folder: Path
    threads: int = 1

    @property
    def work_dir(self) -> Path:
        return self.folder.parents[1]


class Stage(Section):
    """A field that is neither an `Input` nor `Unhashed` is a setting. At its default it is not hashed."""

    rule: ClassVar[str]  # also the name of its folder in `work/`
    version: ClassVar[int]  # raise it when the results change: Snakemake cannot see edits to the library
    files: ClassVar[tuple[str, ...]]  # patterns, each of which a finished run matches
    optional_files: ClassVar[tuple[str, ...]] = ()
    evaluates: ClassVar[str] = ""  # the input whose quality it measures. When that is made again, so is this

    def run(self, job: Job) -> None:
        raise NotImplementedError

    @classmethod
    def files_in(cls, folder: Path) -> tuple[str, ...]:
        return cls.files

    @classmethod
    def subclass_for(cls, settings: dict[str, Any]) -> type["Stage"]:
        """Return the class that reads a run with these stored settings. Most stages have only one class."""
        return cls

    def faults(self, folder: Path) -> Iterator[str]:
        """What this machine lacks in order to run the job."""
        yield from ()

    def disk_bytes(self, work_dir: Path, images: int) -> dict[Path, int]:
        """About how much the job writes below each folder. It errs low, as it can stop the workflow."""
        return {}

    @staticmethod
    @cache
    def by_rule() -> dict[str, type["Stage"]]:
        """Every stage. Each has the file of its rule's name in `stages/`."""
        names = [module.name for module in iter_modules(stages.__path__)]
        return {n: resolve_name(f"{stages.__name__}.{n}:{n.title().replace('_', '')}Stage") for n in names}

    @classmethod
    @cache
    def keys(cls, role: Role) -> dict[str, str]:
        """The fields that have this role, each with its name in hashes and in `settings.json`."""
        return {
            name: field.serialization_alias or name
            for name, field in cls.model_fields.items()
            if role is next((mark for mark in field.metadata if isinstance(mark, Role)), Role.SETTING)
        }

    def dump(self, role: Role, **options: Any) -> dict[str, Any]:
        return self.model_dump(mode="json", include=set(self.keys(role)), by_alias=True, **options)

    @property
    def inputs(self) -> dict[str, Path]:
        """The folders of a tuple are `members.0`, `members.1` and so on."""
        found: dict[str, Path] = {}
        for name, key in self.keys(Role.INPUT).items():
            if isinstance(folders := getattr(self, name), tuple):
                found |= {f"{key}.{number}": folder for number, folder in enumerate(folders)}
            elif folders:
                found[key] = folders
        return found


class TorchStage(Stage):
    compute: Unhashed[ComputeSettings]

    several_gpus: ClassVar[bool] = False  # the others take minutes on one

    def set_up_device(self, job: Job) -> "torch.device":
        import torch

        from topicap.runtime.devices import choose_device, tune_for_steps, use_threads

        tune_for_steps()
        use_threads(job.threads)
        # The check before the first job cannot see the node of a cluster's job.
        if not torch.cuda.is_available() and (fault := unusable_gpu(self.compute.device)):
            raise InputError(fault)
        return choose_device(self.compute.device)


class TrainingStage(TorchStage):
    """It resumes from its checkpoint. What is left of a damaged run is set aside, never deleted."""

    seed: Natural

    criterion: ClassVar[str]  # the column of its curve that picks the best epoch

    @property
    def epochs(self) -> int:
        return next(value.epochs for _, value in self if hasattr(value, "epochs"))

    def up_to(self, epochs: int) -> dict[str, Any]:
        """The settings that decide its first `epochs`."""
        keys = self.keys(Role.SETTING)
        schedules = {keys[name]: value.up_to(epochs) for name, value in self if isinstance(value, Schedule)}
        return self.dump(Role.SETTING) | schedules

    def has_stopped(self, curve: Curve) -> bool:
        """Whether its patience would have run out within this curve."""
        return False

    def set_up_training(self, job: Job) -> "TrainingSetup":
        from topicap.runtime.devices import choose_precision
        from topicap.training.loop import TrainingSetup

        device, compute = self.set_up_device(job), self.compute
        precision = choose_precision(compute.precision, device)
        return TrainingSetup(
            self.seed, device, precision, job.folder / CHECKPOINT, 60 * compute.checkpoint_minutes
        )
