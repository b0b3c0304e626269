"""docs/extending.md as it is written, from an installed wheel."""

import os
import re

import pytest
from installed import install, run
from manual import as_script

from topicap.io.files import read_csv


@pytest.mark.slow
def test_the_manual_adds_an_attention_and_a_decoder_and_an_edit_retrains_one_row(tmp_path):
    env, project = install(tmp_path), tmp_path / "project"
    (env / "bin/snakemake").write_text(f'#!/bin/sh\nexec "{env}/bin/python" -m snakemake "$@"\n')
    (env / "bin/snakemake").chmod(0o755)

    def shell(script, cwd):
        done = run("bash", "-c", script, cwd=cwd, PATH=f"{env / 'bin'}{os.pathsep}{os.environ['PATH']}")
        assert done.ok, done.stdout[-4000:]
        return done.stdout

    assert len(re.findall(r"\.jpg\t\w+ \w+", shell(as_script(), tmp_path))) == 200
    (claim,) = read_csv(project / "results/comparisons.csv")
    before = read_csv(project / "results/table2.csv")
    assert [row["model"] for row in before] == ["updown", "updown-bilinear", "convolutional"]
    assert claim["method_cider"] == before[1]["cider"]
    assert all(float(row["cider"]) > float(before[0]["cider"]) / 3 for row in before)

    module = project / "bilinear.py"
    module.write_text(module.read_text().replace("bias=False", "bias=True"))
    output = shell(re.findall(r"(?m)^snakemake .*", as_script())[-1], project)
    assert output.count("rule captioner:") == 1
    after = read_csv(project / "results/table2.csv")
    assert [then["run"] == now["run"] for then, now in zip(before, after, strict=True)] == [True, False, True]
