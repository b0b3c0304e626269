"""The budget of GPUs and cores, and the leases, with stand-ins for the cards."""

import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from configs import config

from topicap.runtime import gpu_sharing
from topicap.runtime.gpu_sharing import VISIBLE, GpuLease, GpuRequest, Holder, choose_gpus, plan_budget
from topicap.runtime.settings import ComputeSettings

SHARING = GpuRequest(max_jobs=3, workflow="a", workflow_gpus=1)
ALONE = GpuRequest(workflow="a", workflow_gpus=1)


def compute(**own):
    return ComputeSettings(**config()["compute"] | own)


@pytest.mark.parametrize(
    ("memories", "cores", "max_gpus", "own", "gpus", "jobs", "threads"),
    [
        ([24_576], 8, 1, {}, 1, 3, 2),
        ([81_920], 64, 1, {}, 1, 3, 16),
        ([8_192], 8, 1, {}, 1, 2, 3),
        ([2_048], 8, 1, {}, 1, 1, 6),
        ([None], 8, 1, {}, 1, 3, 2),
        ([24_576], 4, 1, {}, 1, 1, 3),
        ([24_576], 1, 1, {}, 1, 1, 1),
        ([24_576], 2, 1, {"threads": 1}, 1, 2, 1),
        ([24_576], 8, 4, {}, 1, 3, 2),
        ([24_576] * 4, 8, 1, {}, 1, 3, 2),
        ([24_576] * 4, 32, None, {}, 4, 3, 2),
        ([24_576] * 4, 8, 4, {}, 4, 1, 1),
        ([24_576], 8, 1, {"jobs_per_gpu": 1}, 1, 1, 6),
        ([8_192], 8, 1, {"jobs_per_gpu": 6}, 1, 6, 1),
    ],
)
def test_memory_and_cores_limit_the_jobs_on_a_gpu(memories, cores, max_gpus, own, gpus, jobs, threads):
    budget = plan_budget(compute(**own), memories, cores, max_gpus)
    assert (budget.gpus, budget.jobs_per_gpu, budget.threads_for(1)) == (gpus, jobs, threads)


def test_a_job_that_cannot_share_takes_every_slot_of_its_gpus():
    budget = plan_budget(compute(), [24_576] * 2, cores=16, max_gpus=2)
    assert [budget.slots_for(*job) for job in [(1, True), (1, False), (2, True), (8, True)]] == [1, 3, 6, 6]


@pytest.mark.parametrize("wrong", [0, -1, 1.5, True, "three", None])
def test_a_wrong_number_of_jobs_gets_one_message(wrong):
    with pytest.raises(ValueError, match=r"(?s)1 validation error.*auto, or a whole number"):
        compute(jobs_per_gpu=wrong)


def placed(*requests, gpus="01"):
    holders = []
    for request in requests:
        holders.append(Holder(choose_gpus(list(gpus), holders, request), request))
    return ["".join(holder.gpus) for holder in holders]


def test_jobs_stay_within_the_number_of_gpus_that_their_workflow_was_given():
    assert placed(*[SHARING] * 4) == ["0", "0", "0", ""]
    assert placed(*[GpuRequest(max_jobs=2, workflow="a", workflow_gpus=2)] * 5) == ["0", "1", "0", "1", ""]


def test_another_workflow_prefers_a_free_gpu_and_shares_if_there_is_none():
    other = GpuRequest(max_jobs=3, workflow="b", workflow_gpus=1)
    assert placed(SHARING, other, other) == ["0", "1", "1"]
    assert placed(SHARING, other, other, other, gpus="0") == ["0", "0", "0", ""]


def test_a_job_that_needs_a_whole_gpu_neither_joins_nor_is_joined():
    assert placed(SHARING, ALONE) == placed(ALONE, SHARING) == ["0", ""]
    assert placed(GpuRequest(), GpuRequest(count=2), GpuRequest(), gpus="012") == ["0", "12", ""]
    assert placed(GpuRequest(count=8)) == ["01"]


@pytest.fixture
def lease(monkeypatch, tmp_path):
    """Make leases on a machine with two visible GPUs."""
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(gpu_sharing, "POLL_SECONDS", 0.01)
    monkeypatch.setenv(VISIBLE, "5, GPU-ab")
    monkeypatch.delenv("SLURM_JOB_ID", raising=False)
    made = []
    yield lambda request: made.append(GpuLease(request)) or made[-1]
    for each in made:
        each.release()


def test_a_lease_gives_torchs_index_and_cudas_name_and_is_taken_once(lease):
    first, second = lease(GpuRequest()), lease(GpuRequest())
    assert (first.take(), second.take(), second.take()) == ([0], [1], [1])
    assert (first.gpus, second.gpus) == (["5"], ["GPU-ab"])


def test_later_jobs_do_not_overtake_one_that_waits_for_a_whole_gpu(lease):
    running, whole, later = lease(SHARING), lease(ALONE), lease(SHARING)
    running.take()
    with ThreadPoolExecutor(2) as pool:
        waiting = pool.submit(whole.take)
        with pytest.raises(TimeoutError):
            waiting.result(0.2)
        behind = pool.submit(later.take)
        with pytest.raises(TimeoutError):
            behind.result(0.1)
        running.release()
        assert waiting.result(60) == [0] and not behind.done()
        whole.release()
        assert behind.result(60) == [0]


def test_a_killed_job_gives_its_gpu_back(lease, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    job = (
        "import os; from topicap.runtime import gpu_sharing as s; s.visible_gpus = lambda: ['5']\n"
        "lease = s.GpuLease(s.GpuRequest()); lease.take(); os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", job]).returncode == -signal.SIGKILL
    (left,) = tmp_path.rglob("*.json")
    assert lease(GpuRequest()).take() == [0] and not left.exists()


def test_slurm_jobs_on_one_node_do_not_wait_for_each_other(lease, monkeypatch):
    assert lease(GpuRequest()).take() == [0]
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    assert lease(GpuRequest()).take() == [0]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_real_gpu_that_is_full_is_recognised():
    with pytest.raises(torch.OutOfMemoryError) as raised:
        torch.empty(2**50, device="cuda")
    assert gpu_sharing.is_gpu_full(raised.value)
