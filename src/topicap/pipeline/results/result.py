"""One file of `results/`: writing it, and the record that says what it shows."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from pydantic_core import to_jsonable_python

from topicap.inference.model_folder import TRAINING_CAPTIONS, training_captions_of
from topicap.io.digests import content_digest, digest
from topicap.io.files import is_complete, read_json_or_empty, write_json
from topicap.pipeline.cache import FINISHED, build_id, run_name
from topicap.pipeline.plan import Plan
from topicap.pipeline.stages.dataset import data_of
from topicap.report.text_tables import convert
from topicap.runtime.reporting import reporting
from topicap.settings.load import strings_in

VERSION = 3  # raise it when the same runs would give other files under results/
FORMAT = 1  # the format version of the records
RECORDS = ".views"  # the folder of `results/` that holds a record for each result
NOT_CONTENT = (".snakemake_timestamp", ".DS_Store")  # other programs leave these in a model's folder
Writer: TypeAlias = "partial[None]"  # a function of `report/` with all its arguments but the output path


@dataclass(frozen=True)
class Result:
    """A planned file or folder of `results/`."""

    path: Path
    writer: Writer
    needs: list[Path]  # the runs among the writer's arguments
    digest: str  # a hash of the writer and its arguments
    record: Path  # a JSON file that says which runs and settings `path` was last written from

    @classmethod
    def of(cls, plan: Plan, name: str, writer: Writer) -> "Result":
        """Return the result of this name, finding the runs that it needs among the writer's arguments."""
        arguments, folder = to_jsonable_python(writer.keywords), plan.settings.results_dir
        runs = {str(run): run for run in plan.runs}
        needs = [runs[text] for text in dict.fromkeys(strings_in(arguments)) if text in runs]
        # A model that was exported as one of `rows` goes out of date when its row is taken out of them.
        is_of_a_row = name in [f"models/{row}" for row in plan.settings.rows]
        shown = digest([VERSION, writer.func.__name__, arguments, dataset_identity(plan), is_of_a_row])
        return cls(folder / name, writer, needs, shown, record_path(folder, name))

    def is_current(self) -> bool:
        """Return whether the result was written from the planned runs, and no weights in it are truncated."""
        record = read_json_or_empty(self.record)
        whole = (is_complete(self.path / name, size) for name, size in record.get("weights", {}).items())
        return self.matches(record) and all(whole)

    def matches(self, record: dict[str, Any]) -> bool:
        """Return whether a record has this result's digest, and none of its runs was made again since."""
        builds = record.get("runs", {})
        finished = (run for run in self.needs if (run / FINISHED).exists())
        return record.get("digest") == self.digest and all(
            builds.get(run_name(run)) == build_id(run) for run in finished
        )

    def write(self, log_file: str | Path) -> None:
        """Write the result, and then its record."""
        with reporting(Path(log_file)):
            self.record.unlink(missing_ok=True)
            self.writer(self.path)
            weights = {
                str(p.relative_to(self.path)): p.stat().st_size for p in self.path.rglob("*.safetensors")
            }
            for name in training_captions_of(self.path):
                outside = f"../../{TRAINING_CAPTIONS}/{name}"
                weights[outside] = (self.path / outside).stat().st_size
            record = {
                "format": FORMAT,
                "digest": self.digest,
                "runs": {run_name(run): build_id(run) for run in self.needs},
                "files": content_digests(self.path),
                "weights": weights,
            }
            write_json(self.record, record)


def write_table_as_text(results_dir: Path, table: Path, output: Path) -> None:
    """Write a table as Markdown or LaTeX, with a record that goes out of date when the table's does."""
    convert(table, output)
    name = output.relative_to(results_dir).as_posix()
    if record := read_json_or_empty(record_path(results_dir, str(Path(name).with_suffix(".csv")))):
        write_json(record_path(results_dir, name), record | {"files": content_digests(output)})


def record_path(results_dir: Path, name: str) -> Path:
    return results_dir / RECORDS / f"{name}.json"


def content_digests(result: Path) -> dict[str, str]:
    """Return the digest of a file, or of each file in a folder, by its path relative to `result`."""
    files = result.rglob("*") if result.is_dir() else [result]
    return {
        file.relative_to(result).as_posix(): content_digest(file)
        for file in files
        if file.is_file() and file.name not in NOT_CONTENT
    }


def dataset_identity(plan: Plan) -> dict[str, str]:
    """Return the dataset's name and the digest of its images, which are part of every result's digest."""
    return {"name": data_of(plan).name, "pictures": data_of(plan).pictures}
