"""The location of the files that topicap ships: Snakefile, rules, configs, profiles and conda files."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
# A wheel carries them inside the package. A checkout has them at its top.
FOLDER = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parents[1]
DEFAULT_CONFIG = FOLDER / "config" / "config.yaml"
PHOTOS_CONFIG = FOLDER / "config" / "photos.yaml"  # what `topicap init --dataset` adds to a project
