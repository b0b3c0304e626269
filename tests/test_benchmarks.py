"""The benchmarks run to the end and print their figures. Nothing here depends on how long they take."""

import re
import shutil
import sys
from argparse import Namespace

import pytest
from configs import ROOT
from installed import run

from benchmarks import gpu_sharing, review
from benchmarks.__main__ import main

TIME = r"[\d,.]+ ms \([\d,.]+ to [\d,.]+\)"


def benchmark(*arguments):
    done = run(sys.executable, "-m", "benchmarks", "--device", "cpu", "--threads", "1", *arguments, cwd=ROOT)
    assert done.ok, done.stdout[-3000:]
    return done.stdout


def test_a_step_is_timed():
    assert re.search(rf"^reward +{TIME}, [\d.]+ GB", benchmark("reward", "--repeats", "1"), re.MULTILINE)


@pytest.mark.slow
def test_the_store_and_the_dry_run_are_timed():
    printed = benchmark("store", "dry-run", "--images", "100")
    assert re.search(r"epoch 2 of 100 images .* [\d,]+ images a second", printed)
    assert re.search(f"later ones of all prior guided: {TIME}", printed)


@pytest.mark.slow
def test_one_two_and_three_jobs_are_timed_on_one_device(capsys):
    options = Namespace(threads=1, device="cpu", precision="auto", references=None, repeats=1)
    gpu_sharing.run(options, names=["reward"], turn_seconds=0.1)
    rates = re.findall(r"jobs_per_gpu (\d): +([\d.]+), ", capsys.readouterr().out)
    assert [jobs for jobs, rate in rates if float(rate) > 0] == ["1", "2", "3"]


@pytest.mark.slow
def test_memory_that_was_taken_before_a_benchmark_is_not_counted(monkeypatch, capfd):
    taken = b"x" * 1_500_000_000
    monkeypatch.setattr("sys.argv", ["benchmarks", "store", "--images", "100"])
    main()
    gigabytes = float(re.search(r"([\d.]+) GB of private memory", capfd.readouterr().out)[1])
    assert 0 < gigabytes * 1e9 < len(taken)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium on the PATH")
def test_the_review_page_is_timed(capsys):
    review.run(Namespace(repeats=1), sizes=(10, 30))
    assert len(re.findall(f"10 pictures {TIME}; 30 pictures {TIME}; ratio", capsys.readouterr().out)) == 3
