"""The library changes nothing in the program that imports it. The command line and jobs may."""

import logging
import os
import subprocess
import sys

import pytest

from topicap.runtime.process import SPIN_COUNT, limit_spinning
from topicap.runtime.reporting import reporting

CLEAN = {name: value for name, value in os.environ.items() if "OMP_" not in name}


def python(code, **variables):
    return subprocess.run([sys.executable, "-c", code], env=CLEAN | variables, capture_output=True, text=True)


def test_importing_the_package_leaves_the_environment_alone():
    done = python("import os; before = dict(os.environ); import topicap.cli; print(before == os.environ)")
    assert done.stdout.strip() == "True", done.stderr


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="torch uses GNU OpenMP on Linux")
@pytest.mark.parametrize(
    "start", ["from topicap.cli import main; main([])", "from topicap.pipeline.job import *; run_rule(None)"]
)
def test_commands_and_jobs_shorten_openmps_spin_before_they_import_torch(start):
    done = python(f"try: {start}\nfinally: import torch", OMP_DISPLAY_ENV="verbose")
    assert f"GOMP_SPINCOUNT = '{SPIN_COUNT}'" in done.stderr


@pytest.mark.parametrize(
    ("own", "count"),
    [({}, str(SPIN_COUNT)), ({"GOMP_SPINCOUNT": "7"}, "7"), ({"OMP_WAIT_POLICY": "ACTIVE"}, None)],
)
def test_a_users_own_setting_stands(monkeypatch, own, count):
    monkeypatch.setattr(os, "environ", CLEAN | own)
    limit_spinning()
    assert os.environ.get("GOMP_SPINCOUNT") == count


def test_the_programs_own_logging_is_restored(monkeypatch):
    logger, handler = logging.getLogger("topicap"), logging.NullHandler()
    monkeypatch.setattr(logger, "handlers", [handler])
    monkeypatch.setattr(logger, "level", logging.ERROR)
    with reporting():
        assert logger.level == logging.INFO
    assert (logger.handlers, logger.level) == ([handler], logging.ERROR)
