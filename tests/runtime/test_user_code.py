"""Which of a user's files count as the source of a class."""

import sys
from pathlib import Path

import pytest

from topicap.io.digests import digest
from topicap.runtime import user_code
from topicap.runtime.user_code import PROJECT, import_class

HEAD = "import importlib, json, os, sys\nfrom pathlib import Path\nimport numpy, topicap\n"
ADD_LIB = "sys.path.insert(0, str(Path(__file__).parent / 'lib'))"
# How `mine` comes to import `helper`, the helper's file, and the folders on PYTHONPATH.
LAYOUTS = {
    "beside it on PYTHONPATH": ("src/mine.py", "import helper", "src/helper.py", ["src"]),
    "elsewhere on PYTHONPATH": ("mine.py", "from helper import *", "tools/helper/__init__.py", ["tools"]),
    "added to sys.path": ("mine.py", f"{ADD_LIB}\nimport helper", "lib/helper.py", []),
    "computed folder": ("mine.py", "sys.path += ['LIB'.lower()]\nimport helper", "lib/helper.py", []),
    "path restored": ("mine.py", "sys.path += ['lib']\nimport helper\nsys.path.pop()", "lib/helper.py", []),
    "in a function": ("mine.py", f"def load():\n    {ADD_LIB}\n    import helper", "lib/helper.py", []),
    "by name": ("mine.py", "NAME = 'helper'\nimportlib.import_module(NAME)", "helper.py", []),
}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    monkeypatch.setattr(sys, "path_importer_cache", {})
    yield
    forget_users_modules()


def forget_users_modules():
    for name in [*user_code._imported, "helper"]:
        sys.modules.pop(name, None)
    user_code._imported.clear()


def write(file, text):
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    Path(file).write_text(text)


def write_class(file, imports):
    write(file, f"{HEAD}{imports}\nclass Mine: pass\n")


def source_digest(module="mine"):
    return import_class(f"{module}:Mine", object, PROJECT).digest


@pytest.mark.parametrize(("file", "imports", "helper", "path"), LAYOUTS.values(), ids=LAYOUTS)
def test_an_edit_to_a_helper_changes_the_digest_and_undoing_it_restores_it(file, imports, helper, path):
    write_class(file, imports)
    sys.path += [str(Path(folder).resolve()) for folder in path]
    digests = []
    for size in (1, 2, 1):
        write(helper, f"SIZE = {size}\n")
        digests.append(source_digest())
        assert "helper" not in sys.modules or size == sys.modules["helper"].SIZE
    assert digests[0] == digests[2] != digests[1]


def test_the_digest_holds_the_users_modules_and_no_library():
    """Models store this digest, so a change to how it is computed would retrain them."""
    write_class("mine.py", "import helper, library")
    write("helper.py", "SIZE = 1\n")
    write("target/library.py", "")
    write("target/library-1.dist-info/RECORD", "library.py,,\n")
    sys.path.append(str(Path("target").resolve()))
    try:
        expected = {name: Path(f"{name}.py").read_text().splitlines() for name in ("mine", "helper")}
        assert source_digest() == digest(expected)
    finally:
        sys.modules.pop("library", None)


def test_a_digest_does_not_depend_on_the_classes_that_were_imported_before():
    """Planning imports every row's class, and a job only its own. Both must get the same digest."""
    for name in ("first", "second"):
        write_class(f"{name}.py", f"sys.path.insert(0, '{name}-lib')\nimport helper")
        write(f"{name}-lib/helper.py", f"OWNER = '{name}'\n")
    path = sys.path[:]
    alone = source_digest("second")
    forget_users_modules()
    sys.path[:] = path

    source_digest("first")
    assert source_digest("second") == alone
    assert sys.modules["second"].helper.OWNER == "second"
