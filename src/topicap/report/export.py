"""`results/models/<row>/`: a model with everything that it needs to caption a photograph."""

from pathlib import Path

from topicap.files import link_or_copy, write_json
from topicap.report.view import RowView
from topicap.runs.artefact import FINISHED, SETTINGS

FORMAT = 1


def export_model(folder: Path, row: RowView, work_dir: Path) -> None:
    _place(work_dir / row["captioner"] / "model", folder)
    for name, backbone in row["backbones"].items():
        _place(work_dir / backbone, folder / name)
    write_json(
        folder / "row.json",
        {"format": FORMAT, "row": row["name"], "beam": row["beam"], "run": row["captioner"]},
    )


def _place(source: Path, target: Path) -> None:
    """Weights are linked. The small files are copied, so that editing one cannot reach `work/`."""
    target.mkdir(parents=True, exist_ok=True)
    for path in source.glob("*.safetensors"):
        link_or_copy(path, target / path.name)
    for path in source.glob("*.json"):
        if path.name not in (SETTINGS, FINISHED):
            (target / path.name).write_bytes(path.read_bytes())
