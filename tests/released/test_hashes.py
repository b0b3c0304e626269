"""What each shipped config plans must stay as it was released, or users would train their models again.

`hashes.json` holds the output of `planned` at commit 0a08727. Never regenerate it to make a test pass.
"""

import json
import os
import re
from collections import defaultdict
from pathlib import Path

import pytest
from configs import ROOT, snakemake

RELEASED = Path(__file__).with_name("hashes.json")
CONFIGS = ["config", "demo", "flickr8k", "flickr30k", "photos"]
TARGETS = ["all", "prior", "guided", "results/report.html"]


def write_datasets(folder):
    """Planning digests the image files and never opens them."""
    names = [f"{number}.jpg" for number in range(100, 160)]
    lines = [f"{name}#{n}\tA dog runs past gate {name[:3]} .\n" for name in names for n in range(2)]
    sheet = ["image,caption\n", *(f"{name},A cat's {name[:3]}-day nap.\n" for name in names)]
    annotations = {
        "flickr8k/Flickr8k.token.txt": lines,
        "flickr8k/Flickr_8k.trainImages.txt": [f"{name}\n" for name in names[:40]],
        "flickr8k/Flickr_8k.devImages.txt": [f"{name}\n" for name in names[40:50]],
        "flickr8k/Flickr_8k.testImages.txt": [f"{name}\n" for name in names[50:]],
        "flickr30k/results_20130124.token": lines,
        "photos/captions.csv": sheet,
    }
    for file, content in annotations.items():
        (images := (folder / file).parent / "images").mkdir(parents=True, exist_ok=True)
        (folder / file).write_text("".join(content))
        for name in names:
            (images / name).write_text(name)


def planned(folder, config):
    """Each stage's hashes, from a dry run on a machine that has Java."""
    write_datasets(folder / "data")
    (java := folder / "bin/java").parent.mkdir()
    java.write_text("#!/bin/sh\n")
    java.chmod(0o755)
    output = snakemake(
        folder,
        {"compute": {"detector_env": "cpu"}} | ({"rows": ["aoanet-xe"]} if config == "photos" else {}),
        base=[ROOT / f"config/{config}.yaml"],
        args=["--dry-run", "--", *TARGETS],
        env={"PATH": f"{java.parent}{os.pathsep}{os.environ['PATH']}"},
    ).stdout
    hashes = defaultdict(set)
    for stage, found in re.findall(r"output: work/(\w+)/\S+-([0-9a-f]{12})/done", output):
        hashes[stage].add(found)
    return {stage: " ".join(sorted(hashes[stage])) for stage in sorted(hashes)}


def rule_names(folder):
    return sorted(re.findall(r"(?m)^(\w+)(?: \(|$)", snakemake(folder, args=["--list-rules"]).stdout))


@pytest.mark.parametrize("config", CONFIGS)
def test_every_work_folder_keeps_its_hash(tmp_path, config):
    assert planned(tmp_path, config) == json.loads(RELEASED.read_text())["hashes"][config]


def test_every_released_rule_is_still_there(tmp_path):
    assert set(json.loads(RELEASED.read_text())["rules"].split()) <= set(rule_names(tmp_path))
