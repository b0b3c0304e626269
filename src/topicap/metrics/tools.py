"""Which metrics this machine can compute. The Snakefile asks while it is parsed, so imports stay light."""

import subprocess
from collections.abc import Collection
from importlib.resources import files
from pathlib import Path

from topicap.io.errors import InputError

METRICS = ("bleu", "meteor", "rouge_l", "cider", "spice")
CORENLP_JARS = ("stanford-corenlp-3.6.0.jar", "stanford-corenlp-3.6.0-models.jar")


def has_java() -> bool:
    """Whether `java` really runs: macOS has a stub of that name, which only offers to install it."""
    try:
        done = subprocess.run(["java", "-version"], stdin=subprocess.DEVNULL, capture_output=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired):
        return False
    return done.returncode == 0


def bundled(name: str) -> Path:
    """A file or folder that ships inside pycocoevalcap."""
    return Path(str(files("pycocoevalcap") / name))


def find_corenlp(corenlp: Path | None = None) -> Path | None:
    """The folder that holds the CoreNLP jars for SPICE: the given one, or else pycocoevalcap's own."""
    for folder in (corenlp, bundled("spice/lib")):
        if folder and all((folder / jar).is_file() for jar in CORENLP_JARS):
            return folder
    return None


def unavailable(metrics: Collection[str], corenlp: Path | None = None) -> dict[str, str]:
    """Those of `metrics` that cannot be computed here, each with the reason and the remedy."""
    if unknown := [name for name in metrics if name not in METRICS]:
        raise InputError(f"There is no metric {unknown[0]!r}. Choose from {', '.join(METRICS)}.")
    reasons = {}
    if {"meteor", "spice"} & set(metrics) and not has_java():
        reasons["meteor"] = "METEOR needs Java (install a Java runtime)"
        reasons["spice"] = "SPICE needs Java (install a Java runtime)"
    elif not find_corenlp(corenlp):
        reasons["spice"] = "SPICE needs CoreNLP (run `snakemake --cores 1 corenlp`)"
    return {name: reason for name, reason in reasons.items() if name in metrics}
