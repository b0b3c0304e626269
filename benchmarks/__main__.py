"""`python -m benchmarks [NAME...]`: time the code that the workflow runs. With no name, the steps."""

import argparse
import os
from pathlib import Path
from pkgutil import resolve_name

from benchmarks import steps
from benchmarks.workloads import WORKLOADS

OTHERS = ("extraction", "dry-run", "order-violations", "store", "memory")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join([*WORKLOADS, *OTHERS]))
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--device", default="auto")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--repeats", type=int, default=9)
    parser.add_argument("--references", type=Path, help="real captions, as JSON {image: [captions]}")
    parser.add_argument("--images", type=int, default=123_287, help="of the store and of the dry run")
    options = parser.parse_args()
    if unknown := set(options.names) - {*WORKLOADS, *OTHERS}:
        parser.error(f"there is no benchmark {unknown.pop()}")
    if names := [name for name in options.names or WORKLOADS if name in WORKLOADS]:
        steps.run(names, options)
    for name in options.names:
        if name in OTHERS:
            resolve_name(f"benchmarks.{name.replace('-', '_')}:run")(options)


if __name__ == "__main__":
    main()
