"""Running pycocoevalcap's jars. Its own wrappers write into the install folder and ignore Java's failures."""

import os
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

from topicap.metrics.ptb import PUNCTUATION
from topicap.metrics.settings import JAVA_HEAP_MB
from topicap.metrics.tools import bundled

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
    """A jar failed or gave an answer that cannot be right. The message is one short line."""


def heap(metric: str) -> str:
    return f"-Xmx{JAVA_HEAP_MB[metric]}m"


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
    """Run a Java program that answers each line with one line."""
    answers = run(classpath, *arguments, lines=lines)
    if len(answers) != len(lines):
        raise JavaError(f"Java answered {len(lines)} lines with {len(answers)}")
    return answers


def tokenize(captions: Sequence[str]) -> list[str]:
    """Each caption as pycocoevalcap scores it: Stanford's PTB tokens, in lower case, without punctuation."""
    lines = transform(
        [bundled("tokenizer/stanford-corenlp-3.4.1.jar")],
        *("edu.stanford.nlp.process.PTBTokenizer", "-preserveLines", "-lowerCase"),
        lines=captions,
    )
    # Only a plain space parts tokens: the tokenizer writes "1 1/2" as one, with a no-break space.
    return [" ".join(word for word in line.rstrip().split(" ") if word not in PUNCTUATION) for line in lines]


def _cause(output: bytes) -> str:
    """The most telling line of a stack trace: the last exception, or else the last line."""
    lines = output.decode(errors="replace").strip().splitlines()
    lines = [line for line in lines if re.search(r"\w(Exception|Error)\b(?![.$])", line)] or lines
    return f", {lines[-1].strip()[:120]}" if lines else ""
