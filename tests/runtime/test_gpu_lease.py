import os
import threading

import pytest
import torch
from filelock import FileLock

from topicap.runtime import gpu_lease
from topicap.runtime.gpu_lease import VISIBLE, lease


@pytest.fixture
def three_gpus(monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    monkeypatch.setattr(gpu_lease, "POLL_SECONDS", 0.01)
    monkeypatch.setenv(VISIBLE, "5, 2,GPU-ab")
    monkeypatch.delenv("SLURM_JOB_ID", raising=False)
    return tmp_path / f"topicap-gpus-{os.getuid()}/local"


def test_concurrent_jobs_get_their_own_gpus_among_the_visible(three_gpus):
    given = os.environ[VISIBLE]
    with lease(1) as first:
        assert (first, os.environ[VISIBLE]) == (1, "5")
        os.environ[VISIBLE] = given
        with lease(2) as second:
            assert (second, os.environ[VISIBLE]) == (2, "2,GPU-ab")
    with lease(8) as third:
        assert (third, os.environ[VISIBLE]) == (3, "5,2,GPU-ab")


def test_a_job_waits_until_a_gpu_is_free(three_gpus):
    three_gpus.mkdir(parents=True)
    locks = [FileLock(three_gpus / f"gpu-{name}", thread_local=False) for name in ("5", "2", "GPU-ab")]
    for lock in locks:
        lock.acquire()
    threading.Timer(0.1, locks[1].release).start()
    with lease(1):
        assert os.environ[VISIBLE] == "2"


def test_slurm_jobs_on_one_node_do_not_wait_for_each_other(three_gpus, monkeypatch):
    with lease(1):
        monkeypatch.setenv("SLURM_JOB_ID", "7")
        with lease(1):
            assert os.environ[VISIBLE] == "5"


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_real_gpu_is_leased():
    with lease(1) as count:
        assert count == 1 and "," not in os.environ[VISIBLE]
