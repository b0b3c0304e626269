"""What tells runs of one kind apart: the settings in which each differs from most of the others."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from topicap.io.digests import recall
from topicap.pipeline.cache import SETTINGS, stored_inputs
from topicap.report.sweeps import as_typed

# Their settings are digests and lists, which tell a reader nothing.
UNTOLD = ("dataset", "download", "detector_env", "extra_captions", "sweep", "submission", "scores")
DIGESTS = ("identity", "code", "start_digest")


def differences(folders: Sequence[Path]) -> dict[Path, dict[str, str]]:
    """Runs are of one kind if they have the same stage and decoder. An input's settings count too."""
    kinds: dict[tuple[str, str | None], dict[Path, dict[str, str]]] = defaultdict(dict)
    for folder in folders:
        own = dict(_settings(folder, ""))
        for key, source in stored_inputs(folder).items():
            if source.parent.name != "captioner" or "model.decoder" not in own:
                own |= dict(_settings(source, f"{key}:")) if "." not in key else {}
        kinds[folder.parent.name, own.get("model.decoder")][folder] = (
            {} if folder.parent.name in UNTOLD else own
        )
    found = {}
    for runs in kinds.values():
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for own in runs.values():
            for key, value in own.items():
                counts[key][value] += 1
        for folder, own in runs.items():
            found[folder] = {
                key: value
                for key, value in own.items()
                if any(n >= counts[key][value] for v, n in counts[key].items() if v != value)
            }
    return found


def _settings(folder: Path, prefix: str) -> Iterator[tuple[str, str]]:
    if folder.parent.name not in UNTOLD:
        settings = recall(folder / SETTINGS).get("settings", {})
        if folder.parent.name == "captioner":  # so that a share of the images shows beside all of them
            settings["subset"] = (settings.get("subset") or {}).get("share", 1)
        yield from _flat(settings, prefix)


def _flat(settings: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, str]]:
    for key, value in settings.items():
        if isinstance(value, Mapping) and key not in DIGESTS:
            yield from _flat(value, f"{prefix}{key}.")
        elif key not in DIGESTS:
            yield prefix + key, as_typed(value)
