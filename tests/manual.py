"""The files and commands of docs/extending.md."""

import re

from configs import ROOT

PAGE = (ROOT / "docs/extending.md").read_text()


def blocks(text):
    """Return each code block's file name, if the text says to save it, with its language and its code."""
    return re.findall(r"(?: as `(\S+)`:)?\n\n```(\w+)\n(.*?)```", text, re.DOTALL)


def as_script(text):
    """Return a shell script that saves each file and runs each command of the text, in order."""
    script = "set -e\n"
    for name, language, code in blocks(text):
        if name:
            script += f"cat > {name} <<'END'\n{code}END\n"
        elif language == "sh":
            script += code
    return script


FILES = {name: code for name, _, code in blocks(PAGE) if name}
INTRODUCTION, *_sections = PAGE.split("\n## ")
SECTIONS = {text.partition("\n")[0]: text for text in _sections}
