"""The package as it is installed outside the checkout."""

import os
import shutil
import site
import subprocess
import sys
import sysconfig
from pathlib import Path

from configs import ROOT


def run(*command, cwd, **variables):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | variables
    done = subprocess.run(
        command, cwd=cwd, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    done.ok = done.returncode == 0
    return done


def install(tmp_path, source="wheel"):
    """The new environment borrows this one's libraries, but not its topicap."""
    copy = tmp_path / "checkout"
    for name in run(
        "git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=ROOT
    ).stdout.splitlines():
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    if source == "wheel":
        assert run(sys.executable, "-m", "pip", "wheel", "--no-deps", copy, cwd=tmp_path).ok
        (package,) = tmp_path.glob("topicap-*.whl")
    else:
        for step in (
            ["init"],
            ["add", "."],
            ["-c", "user.name=test", "-c", "user.email=test@example.org", "commit", "-m", "All"],
        ):
            assert run("git", *step, cwd=copy).ok
        package = f"git+{copy.as_uri()}"
    env = tmp_path / "env"
    assert run(sys.executable, "-m", "venv", "--without-pip", env, cwd=tmp_path).ok
    python = env / "bin/python"
    assert run(
        sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", package, cwd=tmp_path
    ).ok
    Path(sysconfig.get_path("purelib", vars={"base": env}), "libraries.pth").write_text(
        os.linesep.join(site.getsitepackages())
    )
    shutil.rmtree(copy)
    return env
