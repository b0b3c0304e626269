"""Finding the files of a pretrained model that a model folder names, and does not hold."""

import os
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

from topicap.io.digests import content_digest, digest, recall, walk
from topicap.io.errors import InputError
from topicap.io.files import write_json

Base: TypeAlias = dict[str, str]  # its `name` and `revision`; and `weights`, if those are `untrained`
MOVED = "TOPICAP_BASE_MODEL"  # names the folder of a local base that is no longer where it was
SETTINGS, WEIGHTS = ["*.json", "*.txt", "*.jinja"], ["*.safetensors"]  # no pickle and no code is fetched


def is_local(name: str) -> bool:
    return name.startswith(("/", ".", "~")) or Path(name).is_dir()


def pin(name: str, with_weights: bool = True) -> Base:
    """A hub model with its cached or else its latest revision; a folder with the digest of its files."""
    untrained = {} if with_weights else {"weights": "untrained"}
    if not is_local(name):
        return {"name": name, "revision": _from_hub(name, None, with_weights).name} | untrained
    if not (folder := Path(name).expanduser().resolve()).is_dir():
        raise InputError(f"There is no folder {folder}. Name a model on the Hugging Face hub, or its folder.")
    return {"name": str(folder), "revision": _content(folder)} | untrained


def for_export(base: Base) -> Base:
    """Return the base as an exported model names it, which is never by an absolute path.

    A local base keeps its folder's name and the digest of its files. Its location goes into the user's
    cache, so that on this machine the model still finds it, wherever the model is copied to.
    """
    folder = Path(base["name"])
    if not folder.is_absolute():
        return base
    others = [known for known in _remembered_folders(base) if known != str(folder) and Path(known).is_dir()]
    with suppress(OSError):  # with a read-only home, loading says how to name the folder
        write_json(_location_file(base), {"folders": [str(folder), *others]})
    return base | {"name": f"./{folder.name}"}


def locate(base: Base) -> Path:
    """Return the folder with the base's files, which are downloaded first if they are on the hub."""
    name = base["name"]
    if not (Path(name).is_absolute() or name.startswith("./")):
        return _from_hub(name, base["revision"], "weights" not in base)
    for folder in map(Path, filter(None, [name, os.environ.get(MOVED), *_remembered_folders(base)])):
        if folder.is_dir() and _content(folder) == base["revision"]:
            return folder
    raise InputError(
        f"The local base model {name.removeprefix('./')} is gone or has changed since it was tuned, or it "
        f"was tuned on another machine. Set {MOVED} to the folder of a copy."
    )


def _location_file(base: Base) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
    return cache / "topicap" / "base-models" / f"{base['revision']}.json"


def _remembered_folders(base: Base) -> list[str]:
    return recall(_location_file(base)).get("folders", [])


def _content(folder: Path) -> str:
    files = sorted(Path(file) for file, _, _ in walk(folder))
    own = [file for file in files if file.parent == folder and any(map(file.match, SETTINGS + WEIGHTS))]
    return digest({file.name: content_digest(file) for file in own})


def _from_hub(name: str, revision: str | None, with_weights: bool) -> Path:
    """The cache is asked first, so that a model that is there needs no network."""
    from huggingface_hub import constants, snapshot_download  # here, as it takes half a second

    patterns, cause = SETTINGS + WEIGHTS * with_weights, ""
    for offline in (True, False):
        try:
            folder = Path(
                snapshot_download(
                    name,
                    revision=revision,
                    allow_patterns=patterns,
                    ignore_patterns="*/*",
                    local_files_only=offline,
                )
            )
        except Exception as error:  # the hub's client and its HTTP library each have errors of their own
            cause = str(error).splitlines()[0] if str(error) else type(error).__name__
            continue
        needed = ["config.json", "tokenizer_config.json", *WEIGHTS * with_weights]
        if not (lacking := [pattern for pattern in needed if not any(folder.glob(pattern))]):
            return folder
        cause = f"it has no {lacking[0]}"
    command = f"hf download {name}{f' --revision {revision}' if revision else ''} --exclude 'onnx/*'"
    raise InputError(
        f"The pretrained model {name} is not on this machine, and cannot be downloaded ({cause}). Check its "
        f"name. With no network, run `{command}` elsewhere, and copy the folder "
        f"models--{name.replace('/', '--')} from that machine's Hugging Face cache into "
        f"{constants.HF_HUB_CACHE}."
    )
