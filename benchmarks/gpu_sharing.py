"""Training steps per second when one, two and three jobs share a device. Use it to set `jobs_per_gpu`."""

import multiprocessing
import tempfile
from argparse import Namespace
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from time import perf_counter

import torch

from benchmarks import measure
from benchmarks.workloads import WORKLOADS, Bench, Step
from topicap.runtime.devices import choose_device, choose_precision, seconds, tune_for_steps, use_threads
from topicap.runtime.gpu_sharing import CORES_PER_JOB, MAX_JOBS_PER_GPU

NAMES = ("xe-updown", "xe-aoanet-clta-sae", "scst-updown")
TURN_SECONDS = 3.0
BATCHES = 8  # the steps cycle through this many

_running: list[tuple[Bench, Step]] = []  # in a job's process


def start(name: str, folder: Path, options: Namespace) -> None:
    """Build the workload in this process, and run one step to warm it up."""
    tune_for_steps()
    use_threads(min(options.threads, CORES_PER_JOB))
    device = choose_device(options.device)
    bench = Bench(folder, device, choose_precision(options.precision, device), options.references)
    _running.append((bench, WORKLOADS[name](bench)))
    steps_per_second(0)


def steps_per_second(duration: float) -> float:
    """Run steps for at least `duration` seconds, and return their rate."""
    bench, step = _running[0]
    count = 0

    def run_steps() -> None:
        nonlocal count
        end = perf_counter() + duration
        while count == 0 or perf_counter() < end:
            step(count % BATCHES)
            count += 1

    elapsed = seconds(run_steps, bench.device)
    return count / elapsed


def describe_device() -> str:
    """Return the device's name and this job's peak memory."""
    device = _running[0][0].device
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    return f"{name}, {measure.peak_bytes(device) / 1e9:.1f} GB for each job"


def total_rate(jobs: Sequence[ProcessPoolExecutor], duration: float) -> float:
    """Return the steps per second of these jobs together, while all of them run."""
    running = [job.submit(steps_per_second, duration) for job in jobs]
    return sum(rate.result() for rate in running)


def run(options: Namespace, names: Sequence[str] = NAMES, turn_seconds: float = TURN_SECONDS) -> None:
    print(f"Steps per second of all jobs together, as the median of {options.repeats} turns:")
    for name in names:
        with ExitStack() as stack:
            jobs = []
            for _ in range(MAX_JOBS_PER_GPU):
                folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
                jobs.append(stack.enter_context(ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))))
                jobs[-1].submit(start, name, folder, options).result()
            rates: dict[int, list[float]] = {count: [] for count in range(1, len(jobs) + 1)}
            for _ in range(options.repeats):  # The counts take turns, so that a busy spell slows them alike.
                for count in rates:
                    rates[count].append(total_rate(jobs[:count], turn_seconds))
            print(f"{name} on {jobs[0].submit(describe_device).result()}")
        for count, found in rates.items():
            gain = median(found) / median(rates[1])
            print(f"  jobs_per_gpu {count}: {median(found):8.2f}, {gain:.2f} times one job's", flush=True)
