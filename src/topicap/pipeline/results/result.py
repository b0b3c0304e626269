"""One file of `results/`: writing it, knowing whether it is up to date, and keeping another dataset's."""

import logging
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TypeAlias

from pydantic_core import to_jsonable_python

from topicap.io.digests import digest, recall
from topicap.io.files import write_json
from topicap.io.integrity import is_whole
from topicap.pipeline.config.load import strings_in
from topicap.pipeline.plan import Plan
from topicap.pipeline.stages.dataset import data_of
from topicap.runtime.reporting import reporting

log = logging.getLogger(__name__)
VERSION = 1  # raise it when the same runs would give other files under results/
TABLES = [
    f"{name}.{form}"
    for name in ("table2", "comparisons", "captions", "sweeps")
    for form in ("csv", "md", "tex")
]
# Anything else in the folder is never moved.
OURS = (*TABLES, "sweeps.png", "report.html", "models", "prior", "guided", "diagnostics", "submission")
Writer: TypeAlias = "partial[None]"  # it still needs the path to write to


@dataclass(frozen=True)
class Result:
    path: Path
    writer: Writer
    needs: list[Path]  # the runs among the writer's arguments
    digest: str  # of the writer and its arguments
    record: Path  # holds the digest of what `path` shows

    @classmethod
    def of(cls, plan: Plan, name: str, writer: Writer) -> "Result":
        arguments, folder = to_jsonable_python(writer.keywords), plan.settings.results_dir
        runs = {str(run): run for run in plan.runs}
        needs = [runs[text] for text in dict.fromkeys(strings_in(arguments)) if text in runs]
        shown = digest([VERSION, writer.func.__name__, arguments, _identity(plan)])
        return cls(folder / name, writer, needs, shown, folder / ".views" / f"{name}.json")

    def is_current(self) -> bool:
        """Whether it was last written from these very runs and settings, and a model's weights are whole."""
        record = recall(self.record)
        whole = (is_whole(self.path / name, size) for name, size in record.get("weights", {}).items())
        return record.get("digest") == self.digest and all(whole)

    def write(self, log_file: str | Path) -> None:
        with reporting(Path(log_file)):
            self.record.unlink(missing_ok=True)
            self.writer(self.path)
            weights = {
                str(p.relative_to(self.path)): p.stat().st_size for p in self.path.rglob("*.safetensors")
            }
            write_json(self.record, {"digest": self.digest, "weights": weights})


def _identity(plan: Plan) -> dict[str, str]:
    """It is in every digest, so a result that was set aside is always written again when asked for."""
    return {"name": data_of(plan).name, "pictures": data_of(plan).pictures}


def set_aside_other_dataset(plan: Plan) -> None:
    """Move the results of another dataset to `earlier/`, before anything overwrites them."""
    results = plan.settings.results_dir
    record, now = results / ".dataset.json", _identity(plan)
    before = recall(record)
    present = [results / name for name in OURS if (results / name).exists()]
    if before != now and present:
        earlier = results / "earlier" / f"{before.get('name', 'unknown')}-{datetime.now():%Y%m%d-%H%M%S}"
        earlier.mkdir(parents=True)
        for path in present:
            path.rename(earlier / path.name)
        log.info(f"The results of another dataset were moved to {earlier}.")
    write_json(record, now)
