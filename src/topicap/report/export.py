"""`results/models/<row>/`: a model with everything that it needs to caption a photograph."""

from pathlib import Path

from topicap.files import link_or_copy
from topicap.runs.artefact import FINISHED, SETTINGS
from topicap.runs.records import write_record


def export_model(folder: Path, row: str, beam: int, captioner: str, backbone: str | None) -> None:
    _place(Path(captioner, "model"), folder)
    if backbone:
        _place(Path(backbone), folder / "backbone")
    write_record(folder, "row", row=row, beam=beam, run=Path(captioner).name)


def _place(source: Path, target: Path) -> None:
    """Weights are linked. The small files are copied, so that editing one cannot reach `work/`."""
    target.mkdir(parents=True, exist_ok=True)
    for path in source.glob("*.safetensors"):
        link_or_copy(path, target / path.name)
    for path in source.glob("*.json"):
        if path.name not in (SETTINGS, FINISHED):
            (target / path.name).write_bytes(path.read_bytes())
