"""The benchmarks run to the end and print their figures. Nothing here depends on how long they take."""

import re
import subprocess
import sys

import pytest
from configs import ROOT

TIME = r"[\d,.]+ ms \([\d,.]+ to [\d,.]+\)"


def benchmark(*arguments):
    command = [sys.executable, "-m", "benchmarks", "--device", "cpu", "--threads", "1", *arguments]
    return subprocess.check_output(command, cwd=ROOT, text=True)


def test_a_step_is_timed():
    assert re.search(rf"^reward +{TIME}, [\d.]+ GB", benchmark("reward", "--repeats", "1"), re.MULTILINE)


@pytest.mark.slow
def test_the_store_and_the_dry_run_are_timed():
    printed = benchmark("store", "dry-run", "--images", "100")
    assert re.search(r"epoch 2 of 100 images .* [\d,]+ images a second", printed)
    assert re.search(f"later ones of all prior guided: {TIME}", printed)
