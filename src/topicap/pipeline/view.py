"""`results/` as a view of `work/`: what a result shows, and keeping it apart from earlier views."""

import logging
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from topicap.data.fingerprint import Fingerprint
from topicap.io.digests import digest, recall
from topicap.io.files import write_json
from topicap.pipeline.artefact import Artefact
from topicap.pipeline.data_plan import DataPlan
from topicap.runtime.reporting import reporting

log = logging.getLogger(__name__)
VERSION = 1  # raise it when the same runs would give other files under results/
TABLES = [f"{name}.{form}" for name in ("table2", "comparisons", "captions") for form in ("csv", "md", "tex")]
OURS = (*TABLES, "report.html", "models", "prior", "guided")  # anything else in the folder is never moved


class View:
    """One result: a function, and its arguments. Artefacts among them are needed, and arrive as paths."""

    def __init__(self, name: str, function: str, arguments: Mapping[str, Any], plan: DataPlan) -> None:
        self._work_dir = plan.settings.work_dir
        self.artefacts: list[Artefact] = []
        plain = self._plain(arguments)
        self.recipe: dict[str, Any] = {
            "function": function,
            "arguments": plain,
            "record": str(plan.settings.results_dir / ".views" / f"{name}.json"),
            "digest": digest([VERSION, function, plain, _identity(plan.data)]),
        }

    def _plain(self, value: Any) -> Any:
        if isinstance(value, Artefact):
            self.artefacts.append(value)
            return str(self._work_dir / value.folder)
        if isinstance(value, Mapping):
            return {key: self._plain(inner) for key, inner in value.items()}
        return [self._plain(inner) for inner in value] if isinstance(value, list | tuple) else value

    @property
    def is_shown(self) -> bool:
        """Whether the result was last written from this very view."""
        return recall(Path(self.recipe["record"])).get("digest") == self.recipe["digest"]


def write_result(output: str | Path, recipe: Mapping[str, Any], log_file: str | Path) -> None:
    with reporting(Path(log_file)):
        Path(recipe["record"]).unlink(missing_ok=True)
        resolve_name(recipe["function"])(Path(output), **recipe["arguments"])
        write_json(Path(recipe["record"]), {"digest": recipe["digest"]})


def _identity(data: Fingerprint) -> dict[str, str]:
    """Every view covers this, so a result that is set aside is always written again when asked for."""
    return {"name": data.name, "pictures": data.pictures}


def set_aside_other_dataset(results: Path, data: Fingerprint) -> None:
    """Move the results of another dataset to `earlier/`, before anything overwrites them."""
    record, now = results / ".dataset.json", _identity(data)
    before = recall(record)
    present = [results / name for name in OURS if (results / name).exists()]
    if before != now and present:
        earlier = results / "earlier" / f"{before.get('name', 'unknown')}-{datetime.now():%Y%m%d-%H%M%S}"
        earlier.mkdir(parents=True)
        for path in present:
            path.rename(earlier / path.name)
        log.info(f"The results of another dataset were moved to {earlier}.")
    write_json(record, now)
