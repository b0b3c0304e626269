"""Building the conda environment in which detectron2 runs."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

from topicap.features.detector import environment
from topicap.io.digests import digest
from topicap.pipeline.plan import Plan
from topicap.pipeline.stage import Job, Stage

GIGABYTES = {"cpu": 2, "cuda": 8}


class DetectorEnvStage(Stage):
    rule, version, files = "detector_env", 1, ("env/bin/python",)
    cost = "conda environment"
    in_report = False
    shows_settings = False

    build: str
    specification: str  # the digest of its file in `envs/`

    def run(self, job: Job) -> None:
        environment.create(self.build, job.folder)

    def faults(self, folder: Path) -> Iterator[str]:
        if not environment.conda():
            yield environment.NO_CONDA

    def disk_bytes(self, work_dir: Path, images: int) -> dict[Path, int]:
        return {work_dir: GIGABYTES[self.build] * 10**9}


@cache
def add_detector_env(plan: Plan) -> tuple[Path, list[Path]]:
    """The detector's Python, and the run that builds it unless the config names one that is there."""
    compute = plan.settings.compute
    build = (
        environment.choose_build(compute.device) if compute.detector_env == "auto" else compute.detector_env
    )
    if build not in environment.BUILDS:
        return Path(build).expanduser().absolute(), []
    specification = digest(environment.specification(build).read_text())
    folder = plan.add(DetectorEnvStage(build=build, specification=specification), build)
    return environment.python_in(folder), [folder]


@cache
def python_faults(python: Path | None) -> list[str]:
    """Of a Python that the config names. One that a job builds is checked by that job."""
    if not python or python.match(f"{DetectorEnvStage.rule}/*/{DetectorEnvStage.files[0]}"):
        return []
    cause = environment.unusable(python)
    return [f"compute.detector_env: {python} cannot run detectron2 ({cause}). Name another, or auto."] * bool(
        cause
    )
