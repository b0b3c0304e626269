"""Finding the pretrained base model that a fine-tuned model needs.

A fine-tuned model's folder holds only its adapters. It refers to its base by name and revision, and the base
is either on the Hugging Face hub or in a local folder.
"""

import os
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

from topicap.io.digests import content_digest, digest, file_stats
from topicap.io.errors import InputError
from topicap.io.files import read_json_or_empty, write_json

# A reference to a base model: its `name` and `revision`, and `weights: untrained` if it has random weights.
Base: TypeAlias = dict[str, str]
BASE_MODEL_VARIABLE = (
    "TOPICAP_BASE_MODEL"  # the environment variable that gives the new folder of a local base
)
# Only these files are downloaded, so never a pickle or code.
SETTINGS = ["*.json", "*.txt", "*.jinja"]
WEIGHTS = ["*.safetensors"]


def is_local(name: str) -> bool:
    """Return whether a model's name is a path on this machine, and not a name on the hub."""
    return name.startswith(("/", ".", "~")) or Path(name).is_dir()


def pin_revision(name: str, with_weights: bool = True) -> Base:
    """Return a reference to the named model that fixes its exact revision.

    A hub model gets the revision in the cache, or else the latest. A folder gets the hash of its files.
    """
    untrained = {} if with_weights else {"weights": "untrained"}
    if not is_local(name):
        return {"name": name, "revision": _from_hub(name, None, with_weights).name} | untrained
    folder = Path(name).expanduser().resolve()
    if not folder.is_dir():
        raise InputError(f"There is no folder {folder}. Name a model on the Hugging Face hub, or its folder.")
    return {"name": str(folder), "revision": _folder_digest(folder)} | untrained


def for_export(base: Base) -> Base:
    """Return the reference to store in an exported model, which never contains an absolute path.

    A local base is identified by its folder's name and the hash of its files. The full path is saved in the
    user's cache, so the exported model finds its base from anywhere on this machine.
    """
    folder = Path(base["name"])
    if not folder.is_absolute():
        return base
    others = [known for known in _remembered_folders(base) if known != str(folder) and Path(known).is_dir()]
    with suppress(OSError):  # if the cache is read-only, `locate` later asks the user for the folder
        write_json(_location_file(base), {"folders": [str(folder), *others]})
    return base | {"name": f"./{folder.name}"}


def locate(base: Base) -> Path:
    """Return the folder that holds the base model's files, downloading them from the hub if necessary."""
    name = base["name"]
    if not (Path(name).is_absolute() or name.startswith("./")):
        return _from_hub(name, base["revision"], "weights" not in base)
    for folder in map(
        Path, filter(None, [name, os.environ.get(BASE_MODEL_VARIABLE), *_remembered_folders(base)])
    ):
        if folder.is_dir() and _folder_digest(folder) == base["revision"]:
            return folder
    raise InputError(
        f"The local base model {name.removeprefix('./')} is gone or has changed since it was tuned, or it "
        f"was tuned on another machine. Set {BASE_MODEL_VARIABLE} to the folder of a copy."
    )


def _location_file(base: Base) -> Path:
    """Return the path of the cache file that lists where a local base has been seen."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
    return cache / "topicap" / "base-models" / f"{base['revision']}.json"


def _remembered_folders(base: Base) -> list[str]:
    return read_json_or_empty(_location_file(base)).get("folders", [])


def _folder_digest(folder: Path) -> str:
    """Return a hash of the settings and weights that lie directly in a model's folder."""
    files = sorted(Path(file) for file, _, _ in file_stats(folder))
    used = [file for file in files if file.parent == folder and any(map(file.match, SETTINGS + WEIGHTS))]
    return digest({file.name: content_digest(file) for file in used})


def _from_hub(name: str, revision: str | None, with_weights: bool) -> Path:
    """Return a hub model's folder in the Hugging Face cache. The network is used only if it is not cached."""
    from huggingface_hub import constants, snapshot_download  # imported late: it takes half a second

    weights = WEIGHTS if with_weights else []
    cause = ""
    for offline in (True, False):
        try:
            folder = Path(
                snapshot_download(
                    name,
                    revision=revision,
                    allow_patterns=SETTINGS + weights,
                    ignore_patterns="*/*",
                    local_files_only=offline,
                )
            )
        except Exception as error:  # the hub's client and its HTTP library each have errors of their own
            cause = str(error).splitlines()[0] if str(error) else type(error).__name__
            continue
        needed = ["config.json", "tokenizer_config.json", *weights]
        missing = [pattern for pattern in needed if not any(folder.glob(pattern))]
        if not missing:
            return folder
        cause = f"it has no {missing[0]}"
    revision_flag = f" --revision {revision}" if revision else ""
    command = f"hf download {name}{revision_flag} --exclude 'onnx/*'"
    raise InputError(
        f"The pretrained model {name} is not on this machine, and cannot be downloaded ({cause}). Check its "
        f"name. With no network, run `{command}` elsewhere, and copy the folder "
        f"models--{name.replace('/', '--')} from that machine's Hugging Face cache into "
        f"{constants.HF_HUB_CACHE}."
    )
