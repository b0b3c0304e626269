"""A dry run of the default config's every target, over a folder with as many files as COCO has."""

import json
import subprocess
import sys
import tempfile
from argparse import Namespace
from pathlib import Path

import torch

from benchmarks import measure
from topicap import bundle
from topicap.runtime.devices import seconds


def _write_coco(root: Path, count: int) -> None:
    (root / "train2014").mkdir(parents=True)
    images = []
    for number in range(count):
        name = f"COCO_train2014_{number:012}.jpg"
        (root / "train2014" / name).write_text(name)
        split = {0: "val", 1: "test"}.get(number % 25, "train")
        sentences = [{"raw": "A dog runs along a beach with a red ball."}] * 5
        images.append({"filename": name, "split": split, "sentences": sentences})
    (root / "dataset_coco.json").write_text(json.dumps({"images": images}))
    (root / "val2014").mkdir()
    (root / "train2014" / name).rename(root / "val2014" / name)


def run(options: Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:

        def dry_run(*targets: str) -> float:
            command = [
                sys.executable,
                "-m",
                "snakemake",
                "-s",
                str(bundle.FOLDER / "Snakefile"),
                "-n",
                "-c8",
                # The folder's split is made up, so the detector would otherwise be refused.
                "--config",
                "features={regions: {allow_seen_images: true}}",
                "--",
                *targets,
            ]
            return seconds(
                lambda: subprocess.run(command, cwd=folder, capture_output=True, check=True),
                torch.device("cpu"),
            )

        print(f"dry run of table2.csv before the download: {measure.spread([dry_run() for _ in range(3)])}")
        _write_coco(Path(folder, "data/coco"), options.images)
        print(f"the first over {options.images:,} files, which reads and digests them: {dry_run():.0f} s")
        for targets in (["all"], ["all", "prior", "guided"]):
            print(
                f"later ones of {' '.join(targets)}: {measure.spread([dry_run(*targets) for _ in range(5)])}"
            )
