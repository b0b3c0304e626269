"""`results/models/<row>/`: a model with everything that it needs to caption a photograph."""

from pathlib import Path

from topicap.io.files import link_or_copy
from topicap.io.records import write_record
from topicap.pipeline.artefact import FINISHED, SETTINGS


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
