"""The launches and host syncs of the steps at the papers' sizes stay within what docs/speed.md promises."""

import json
import subprocess
import sys

import pytest
from configs import ROOT

MOST = {"xe-updown": (1000, 0), "xe-aoanet": (1300, 0), "scst-updown": (1800, 25), "beam-updown": (1400, 25)}
WITH_PRIORS = {"xe-updown-clta-sae": "xe-updown", "xe-aoanet-clta-sae": "xe-aoanet"}


@pytest.mark.slow
def test_the_counts():
    command = [sys.executable, "-m", "benchmarks", "launches", "--json", "--device", "cpu"]
    counts = json.loads(subprocess.check_output([*command, *MOST, *WITH_PRIORS], cwd=ROOT))
    for name, (launches, syncs) in MOST.items():
        assert 0 < counts[name]["launches"] <= launches and counts[name]["syncs"] <= syncs, name
    for name, baseline in WITH_PRIORS.items():
        assert counts[name]["launches"] <= 1.5 * counts[baseline]["launches"] and not counts[name]["syncs"]
