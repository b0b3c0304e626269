"""Machines with a real Java, a pretend one, or none."""

import sys

import pytest

from topicap.metrics.java import has_java
from topicap.metrics.spice import CORENLP_JARS

needs_java = pytest.mark.skipif(not has_java(), reason="needs Java")


def remove_java(monkeypatch, folder):
    monkeypatch.setenv("PATH", str(folder))


def fake_java(monkeypatch, folder, program):
    """Make `java` a Python program. It answers -version, and as the tokenizer it only lowers the case."""
    script = folder / "java"
    script.write_text(
        f"#!{sys.executable} -S\n"
        "import sys\n"
        "if '-version' in sys.argv: sys.exit()\n"
        "if '-preserveLines' in sys.argv: print(sys.stdin.read().lower(), end=''); sys.exit()\n"
        f"{program}\n"
    )
    script.chmod(0o755)
    monkeypatch.setenv("PATH", str(folder))


def fake_corenlp(folder):
    for jar in CORENLP_JARS:
        (folder / jar).touch()
    return folder
