"""Finding the files of a pretrained model that a model folder names, and does not hold."""

import os
from pathlib import Path
from typing import TypeAlias

from topicap.io.digests import content_digest, digest, walk
from topicap.io.errors import InputError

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


def locate(base: Base) -> Path:
    if not Path(base["name"]).is_absolute():
        return _from_hub(base["name"], base["revision"], "weights" not in base)
    for folder in map(Path, filter(None, [base["name"], os.environ.get(MOVED)])):
        if folder.is_dir() and _content(folder) == base["revision"]:
            return folder
    raise InputError(
        f"The base model {base['name']} is gone or has changed since it was tuned. "
        f"Put it back, or set {MOVED} to the folder of a copy."
    )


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
