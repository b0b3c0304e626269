"""The files and commands of docs/extending.md."""

import re

from configs import ROOT

BLOCKS = re.findall(
    r"(?: as `(\S+)`:)?\n\n```(\w+)\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.DOTALL
)
FILES = {name: text for name, _, text in BLOCKS if name}


def as_script():
    """Save each file and run each command, in the page's order."""
    steps = (
        f"cat > {name} <<'END'\n{text}END\n" if name else text * (kind == "sh") for name, kind, text in BLOCKS
    )
    return "set -e\n" + "".join(steps)
