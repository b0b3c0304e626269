"""What gets installed, and on which systems."""

import ast
import re
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions

import pytest
from configs import ROOT
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
REQUIRED = {canonicalize_name(Requirement(line).name) for line in PROJECT["dependencies"]}
DEVELOPMENT = {canonicalize_name(Requirement(line).name) for line in PROJECT["optional-dependencies"]["dev"]}
MAKE = shutil.which("make")
needs_make = pytest.mark.skipif(not MAKE, reason="needs make")


def imported_packages(folder):
    for file in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


@pytest.mark.parametrize("folder", ["src", "workflow", "benchmarks"])
def test_every_imported_package_is_a_declared_dependency(folder):
    declared = REQUIRED | DEVELOPMENT if folder == "benchmarks" else REQUIRED  # they are not in the wheel
    exempt = {*sys.stdlib_module_names, "topicap", "benchmarks", "detectron2"}  # it has its own environment
    providers = packages_distributions()
    undeclared = {
        package
        for package in set(imported_packages(folder)) - exempt
        if declared.isdisjoint(map(canonicalize_name, providers.get(package, [])))
    }
    assert not undeclared


def test_the_constraints_pin_every_dependency_to_a_version_that_it_allows():
    pins = re.findall(r"(?m)^([\w.-]+)==(\S+)", (ROOT / "constraints.txt").read_text())
    versions = {canonicalize_name(name): version for name, version in pins}
    extras = [line for lines in PROJECT["optional-dependencies"].values() for line in lines]
    for requirement in map(Requirement, PROJECT["dependencies"] + extras):
        assert versions[canonicalize_name(requirement.name)] in requirement.specifier, requirement


def write_program(path, script):
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


@needs_make
@pytest.mark.parametrize(("has_which", "extras"), [(True, ".[dev,slurm]"), (False, ".[dev]")])
def test_the_slurm_plugin_is_installed_only_where_there_is_a_which(tmp_path, has_which, extras):
    if has_which:
        write_program(tmp_path / "which", "true")
    command = [MAKE, "--dry-run", "--always-make", "install"]
    done = subprocess.run(command, cwd=ROOT, env={"PATH": str(tmp_path)}, capture_output=True, text=True)
    assert f"--editable '{extras}'" in done.stdout, done.stderr
    assert "snakemake-executor-plugin-slurm" not in REQUIRED


def make_install(folder, python, system):
    """Run `make install` with stand-ins for Python and `uname`, up to where it makes the environment."""
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, folder)
    pretend = f"import sys; sys.version_info = {python}"
    write_program(
        folder / "python3",
        f'if [ "$1" = -c ]; then exec "{sys.executable}" -S -c "{pretend}; $2"; fi; echo ACCEPTED; exit 1',
    )
    write_program(folder / "uname", f"echo {system}")
    done = subprocess.run(
        [MAKE, "install"], cwd=folder, env={"PATH": str(folder)}, capture_output=True, text=True
    )
    return done.stdout + done.stderr


@needs_make
@pytest.mark.parametrize("minor", range(10, 15))
def test_make_and_pip_accept_the_same_pythons(tmp_path, minor):
    output = make_install(tmp_path, (3, minor, 1), "Linux x86_64")
    is_supported = f"3.{minor}.1" in SpecifierSet(PROJECT["requires-python"])
    assert ("ACCEPTED" if is_supported else "topicap needs Python") in output


@needs_make
@pytest.mark.parametrize(
    ("system", "expected"),
    [
        ("Linux aarch64", "ACCEPTED"),
        ("Darwin arm64", "ACCEPTED"),
        ("Darwin x86_64", "Apple silicon"),
        ("MINGW64_NT-10.0 x86_64", "use WSL"),
    ],
)
def test_make_refuses_a_system_that_cannot_run_the_workflow(tmp_path, system, expected):
    assert expected in make_install(tmp_path, (3, 12, 1), system)
