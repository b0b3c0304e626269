"""Running the Java programs that come with pycocoevalcap.

Its own Python wrappers are not used, because they write into the installed package and ignore Java's errors.
"""

import os
import re
import subprocess
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

HOW_TO_INSTALL = (
    "Install Java 8 or later, for example with `apt install default-jre` or `conda install openjdk`"
)

_OPTIONS = (
    "-Dfile.encoding=UTF-8",
    "-Dstdout.encoding=UTF-8",
    # METEOR cannot read its own numbers back under a locale with a decimal comma.
    "-Duser.language=en",
    "-Duser.country=US",
    # Containers that share /tmp clash over the statistics file, and Java warns of that on standard output.
    "-XX:-UsePerfData",
)


class JavaError(Exception):
    """A Java program failed or printed something unexpected. The message is one short line."""


def has_java() -> bool:
    """Return whether `java` runs. macOS has a stub of that name, which only offers to install Java."""
    try:
        done = subprocess.run(["java", "-version"], stdin=subprocess.DEVNULL, capture_output=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired):
        return False
    return done.returncode == 0


def bundled(name: str) -> Path:
    """Return the path of a file or folder inside the installed pycocoevalcap package."""
    return Path(str(files("pycocoevalcap") / name))


def run(classpath: Sequence[Path], *arguments: str | Path, lines: Sequence[str] = ()) -> list[str]:
    """Feed `lines` to a Java program, and return the lines that it prints."""
    command = ["java", *_OPTIONS, "-cp", os.pathsep.join(map(str, classpath)), *map(str, arguments)]
    # Java ends a line at \r, \v, \f and U+2028 too, which would give later captions to the wrong images.
    text = "".join(" ".join(line.splitlines()) + "\n" for line in lines)
    try:
        done = subprocess.run(command, input=text.encode(errors="ignore"), capture_output=True)
    except OSError as error:
        raise JavaError(f"Java cannot be started: {error.strerror}") from error
    if done.returncode:
        raise JavaError(f"Java exited with status {done.returncode}{_cause(done.stdout + done.stderr)}")
    return [line.decode(errors="replace") for line in done.stdout.splitlines()]


def transform(classpath: Sequence[Path], *arguments: str | Path, lines: Sequence[str]) -> list[str]:
    """Run a Java program that prints one line for each line of its input, and return those lines."""
    answers = run(classpath, *arguments, lines=lines)
    if len(answers) != len(lines):
        raise JavaError(f"Java printed {len(answers)} lines for {len(lines)} lines of input")
    return answers


def _cause(output: bytes) -> str:
    """Return the last exception in Java's output, or else the last line, as the end of a message."""
    lines = output.decode(errors="replace").strip().splitlines()
    lines = [line for line in lines if re.search(r"\w(Exception|Error)\b(?![.$])", line)] or lines
    return f", {lines[-1].strip()[:120]}" if lines else ""
