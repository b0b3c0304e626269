"""The kernel launches and host syncs of each step, which bound its speed on a GPU.

On a GPU the profiler counts them. Elsewhere the step takes the GPU's route on the CPU, in bf16, and a
dispatch mode counts the operations that would start a kernel or make the host wait.
"""

import json
import tempfile
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.profiler import ProfilerActivity, profile
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.fused_cells import FUSED_CELLS
from benchmarks.workloads import DECODING, WORKLOADS, Bench
from topicap.models.kernels.route import gpu_route
from topicap.runtime.devices import choose_device, choose_precision, use_threads

BATCH = 1  # Batch 0 is not counted, because Adam creates its state in it.
NO_KERNEL = {"empty", "empty_like", "empty_strided", "new_empty", "_unsafe_view", "_local_scalar_dense"}
WAITING = {"_local_scalar_dense", "nonzero", "_unique2", "masked_select", "equal"}
INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
MATMULS = {"mm", "addmm", "bmm"}


class Counts(NamedTuple):
    launches: int
    syncs: int


class _Counter(TorchDispatchMode):
    launches = syncs = 0

    def __torch_dispatch__(self, operation: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = operation.overloadpacket.__name__
        self.launches += not (operation.is_view or name in NO_KERNEL or operation.namespace != "aten")
        masked = name in INDEXING and any(index.dtype == torch.bool for index in args[1] if index is not None)
        self.syncs += name in WAITING or masked
        if name in MATMULS and args[0].dtype == torch.bfloat16:  # many CPUs take minutes over it in bf16
            return operation(*(operand.float() for operand in args), **kwargs or {}).bfloat16()
        return FUSED_CELLS.get(name, operation)(*args, **kwargs or {})


class _Reads(TorchFunctionMode):
    """`tolist` copies to the host without passing the dispatcher."""

    def __init__(self, counter: _Counter) -> None:
        super().__init__()
        self.counter = counter

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.counter.syncs += function is Tensor.tolist
        return function(*args, **kwargs or {})


@contextmanager
def as_on_a_gpu() -> Iterator[_Counter]:
    """Make CPU tensors take the GPU's code path within this block, and count the operations."""
    with gpu_route(), _Counter() as counter, _Reads(counter):
        yield counter


def count(work: Callable[[], object], device: torch.device) -> Counts:
    if device.type != "cuda":
        with as_on_a_gpu() as counter:
            work()
        return Counts(counter.launches, counter.syncs)
    with profile(activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA]) as profiler:
        work()
    calls = [event.name for event in profiler.events()]
    return Counts(sum("LaunchKernel" in call for call in calls), calls.count("cudaStreamSynchronize"))


def of_workload(name: str, options: Namespace) -> Counts:
    found = choose_device(options.device)
    device = found if found.type == "cuda" else torch.device("cpu")
    unless_told = "auto" if device.type == "cuda" else "bf16"
    wanted = unless_told if options.precision == "auto" else options.precision
    precision = choose_precision("fp32" if name in DECODING else wanted, device)
    with tempfile.TemporaryDirectory() as folder:
        step = WORKLOADS[name](Bench(Path(folder), device, precision, options.references))
        if name not in DECODING:
            count(lambda: step(BATCH - 1), device)
        return count(lambda: step(BATCH), device)


def run(names: Sequence[str], options: Namespace) -> None:
    use_threads(options.threads)
    counts = {name: of_workload(name, options) for name in names}
    if options.json:
        print(json.dumps({name: found._asdict() for name, found in counts.items()}, indent=1))
    else:
        for name, found in counts.items():
            print(f"{name:20}{found.launches:6,} launches, {found.syncs:3,} syncs")
