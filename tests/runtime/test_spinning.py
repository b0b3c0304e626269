import os
import subprocess
import sys

import pytest

from topicap.runtime.spinning import TURNS


@pytest.mark.skipif(sys.platform != "linux", reason="torch uses GNU OpenMP on Linux")
def test_openmp_takes_the_short_spin_in_a_process_that_imports_topicap():
    env = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    command = [sys.executable, "-c", "import topicap, torch"]
    done = subprocess.run(command, env=env | {"OMP_DISPLAY_ENV": "verbose"}, capture_output=True, text=True)
    assert f"GOMP_SPINCOUNT = '{TURNS}'" in done.stderr


@pytest.mark.parametrize(
    ("own", "count"), [({"GOMP_SPINCOUNT": "7"}, "7"), ({"OMP_WAIT_POLICY": "ACTIVE"}, "None")]
)
def test_a_users_own_setting_stands(own, count):
    env = {name: value for name, value in os.environ.items() if "OMP_" not in name} | own
    command = [sys.executable, "-c", "import os, topicap; print(os.environ.get('GOMP_SPINCOUNT'))"]
    assert subprocess.run(command, env=env, capture_output=True, text=True).stdout.strip() == count
