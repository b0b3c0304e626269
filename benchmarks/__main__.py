"""`python -m benchmarks [NAME...]`: time the code that the workflow runs. By default, its steps."""

import argparse
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from pkgutil import resolve_name

from benchmarks import launches, steps
from benchmarks.workloads import WORKLOADS
from topicap.runtime.process import configure_process

OTHERS = (
    *("extraction", "dry-run", "order-violations", "store", "memory", "scaling", "copies", "gpu-sharing"),
    *("captioning", "review"),
)


def main() -> None:
    configure_process()  # as in a job; the processes that are timed inherit it
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join([*WORKLOADS, "launches", *OTHERS]))
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--device", default="auto")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--repeats", type=int, default=9)
    parser.add_argument("--references", type=Path, help="real captions, as JSON {image: [captions]}")
    parser.add_argument("--photos", type=Path, help="for `captioning`, a folder of real photographs")
    parser.add_argument("--model", type=Path, help="for `captioning`, a tuned pretrained model's folder")
    parser.add_argument("--images", type=int, default=123_287, help="of the store and of the dry run")
    parser.add_argument("--json", action="store_true", help="print the launches as JSON")
    options = parser.parse_intermixed_args()
    if unknown := set(options.names) - {*WORKLOADS, "launches", *OTHERS}:
        parser.error(f"there is no benchmark {unknown.pop()}")
    names = [name for name in options.names if name in WORKLOADS]
    if "launches" in options.names:
        launches.run(names or list(WORKLOADS), options)
    elif names or not options.names:  # All models are in memory at once, so the default omits the largest.
        steps.run(names or [name for name in WORKLOADS if not name.endswith("-sae")], options)
    for name in options.names:
        if name in OTHERS:
            run = resolve_name(f"benchmarks.{name.replace('-', '_')}:run")
            # Each has a process of its own, or its memory would count in the next one's figures.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                process.submit(run, options).result()


if __name__ == "__main__":
    main()
