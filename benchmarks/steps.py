"""Time each workload in a process of its own. They take turns, so a busy spell slows them all alike."""

import multiprocessing
import tempfile
from argparse import Namespace
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from benchmarks import measure
from benchmarks.workloads import DECODING, WORKLOADS, Bench, Step
from topicap.runtime.devices import (
    choose_device,
    choose_precision,
    inference_precision,
    matmul_flops,
    seconds,
    tune_for_steps,
    use_threads,
)

_running: list[tuple[Bench, Step]] = []  # in a workload's process


def start(name: str, folder: Path, options: Namespace) -> None:
    tune_for_steps()
    use_threads(options.threads)
    device = choose_device(options.device)
    precision = (inference_precision if name in DECODING else choose_precision)(options.precision, device)
    bench = Bench(folder, device, precision, options.references)
    _running.append((bench, WORKLOADS[name](bench)))
    time_step(0)


def time_step(number: int) -> float:
    bench, step = _running[0]
    return seconds(lambda: step(number), bench.device)


def summarise(times: list[float]) -> str:
    """Return the workload's times, its peak memory, and its FLOPS as a share of a large matmul's."""
    bench, step = _running[0]
    side = 2048 if bench.device.type == "cpu" else 8192
    peak, rate = measure.peak_bytes(bench.device), matmul_flops(bench.device, bench.precision, side)
    some = times[:3]
    operations = sum(measure.operations(lambda n=n: step(n + 1)) for n in range(len(some)))  # type: ignore[misc]
    share = f", {operations / sum(some) / rate:.0%} of {rate / 1e9:,.0f} GFLOPS" if operations else ""
    return f"{measure.spread(times)}, {peak / 1e9:.1f} GB{share}"


def run(names: Sequence[str], options: Namespace) -> None:
    with ExitStack() as stack:
        processes = {}
        for name in names:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            processes[name] = stack.enter_context(
                ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
            )
            processes[name].submit(start, name, folder, options).result()
        times: dict[str, list[float]] = {name: [] for name in names}
        for number in range(1, options.repeats + 1):
            for name, process in processes.items():
                times[name].append(process.submit(time_step, number).result())
        print(f"Median (quartiles) of {options.repeats}, peak memory, share of the matrix-product rate:")
        for name, process in processes.items():
            print(f"{name:20}{process.submit(summarise, times[name]).result()}", flush=True)
    for name in names:
        if f"{name}-clta" in times:
            ratio = median(a / b for a, b in zip(times[f"{name}-clta"], times[name], strict=True))
            print(f"CLTA changes the time of {name} by {ratio - 1:+.1%}")
