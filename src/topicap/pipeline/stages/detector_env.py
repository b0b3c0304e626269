"""The stage that builds the conda environment in which detectron2 runs."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

from topicap.features.detector import environment
from topicap.io.digests import digest
from topicap.io.errors import InputError
from topicap.pipeline.cache import FINISHED
from topicap.pipeline.plan import Plan
from topicap.pipeline.stage import Job, Stage, Unhashed

GIGABYTES = {"cpu": 2, "cuda": 8}


class DetectorEnvStage(Stage):
    """Builds the environment, and runs the detector's kernels in it before any other job relies on it."""

    rule, version, files = "detector_env", 1, ("env/bin/python",)
    cost = "conda environment"
    in_report = False
    shows_settings = False

    build: str  # "cpu" or "cuda"
    specification: str  # the digest of the environment's file in `envs/`
    device: Unhashed[str] = "cpu"  # `compute.device`

    def run(self, job: Job) -> None:
        environment.create(self.build, job.folder)
        if problem := environment.find_problem(environment.python_in(job.folder), self.device):
            raise InputError(problem)

    def preflight_errors(self, folder: Path) -> Iterator[str]:
        if not environment.conda():
            yield environment.NO_CONDA
        if self.build == "cpu" and (self.device == "cuda" or environment.uses_local_gpu(self.device)):
            yield f"compute.detector_env is cpu, but the jobs are to use a GPU. {environment.GPU_ADVICE}"

    def disk_bytes(self, work_dir: Path, images: int) -> dict[Path, int]:
        return {work_dir: GIGABYTES[self.build] * 10**9}


@cache
def add_detector_env(plan: Plan) -> tuple[Path, list[Path]]:
    """Return the detector's Python, and the runs that must finish before that Python exists.

    The list is empty if `compute.detector_env` names a Python, and otherwise holds the environment's run.
    """
    compute = plan.settings.compute
    build = compute.detector_env
    if build == "auto":
        build = environment.choose_build(compute.device)
    if build not in environment.BUILDS:
        return Path(build).expanduser().absolute(), []
    specification = digest(environment.specification(build).read_text())
    folder = plan.add(
        DetectorEnvStage(build=build, specification=specification, device=compute.device), build
    )
    return environment.python_in(folder), [folder]


@cache
def python_errors(python: Path, device: str) -> list[str]:
    """Test the detector's Python, and return a message if it cannot run the detector on `device`.

    An environment that is yet to be built passes, because its own job tests it.
    """
    is_ours = python.match(f"{DetectorEnvStage.rule}/*/{DetectorEnvStage.files[0]}")
    if is_ours and not (python.exists() and (python.parents[2] / FINISHED).exists()):
        return []
    problem = environment.find_problem(python, device)
    return [problem] if problem else []
