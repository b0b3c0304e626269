"""docs/extending.md as it is written, from an installed wheel."""

import os
import re

import pytest
from installed import install, run
from manual import INTRODUCTION, SECTIONS, as_script

from topicap.io.files import read_csv


class Project:
    """The folder that the page's introduction makes, with a shell that finds the installed package."""

    def __init__(self, parent):
        self.env = install(parent)
        snakemake = self.env / "bin/snakemake"
        snakemake.write_text(f'#!/bin/sh\nexec "{self.env}/bin/python" -m snakemake "$@"\n')
        snakemake.chmod(0o755)
        self.folder = parent
        self.shell(as_script(INTRODUCTION))
        self.folder = parent / "project"

    def shell(self, script):
        path = f"{self.env / 'bin'}{os.pathsep}{os.environ['PATH']}"
        done = run("bash", "-c", script, cwd=self.folder, PATH=path)
        assert done.ok, done.stdout[-4000:]
        return done.stdout

    def table(self):
        return read_csv(self.folder / "results/table2.csv")

    def assert_rows_learned(self, *models):
        baseline, *others = table = self.table()
        assert [row["model"] for row in table] == ["updown", *models]
        assert all(float(row["cider"]) > float(baseline["cider"]) / 3 for row in others)


def check_attention(project, output):
    (claim,) = read_csv(project.folder / "results/comparisons.csv")
    assert float(claim["method_cider"]) > 0


def check_decoder(project, output):
    assert len(re.findall(r"\.jpg\t\w+ \w+", output)) == 200
    project.assert_rows_learned("updown-bilinear", "convolutional")
    before = project.table()
    (claim,) = read_csv(project.folder / "results/comparisons.csv")
    assert claim["method_cider"] == before[1]["cider"]

    module = project.folder / "bilinear.py"
    module.write_text(module.read_text().replace("bias=False", "bias=True"))
    output = project.shell(re.findall(r"(?m)^snakemake .*", SECTIONS["A decoder"])[-1])
    assert output.count("rule captioner:") == 1
    is_same_run = [then["run"] == now["run"] for then, now in zip(before, project.table(), strict=True)]
    assert is_same_run == [True, False, True]


def check_boxes(project, output):
    project.assert_rows_learned("updown-placed")


def check_loss_term(project, output):
    project.assert_rows_learned("updown-entropy")
    assert output.count("rule captioner:") == 1
    (curve,) = project.folder.glob("work/captioner/*-updown-entropy-xe-*/curve.csv")
    assert all(float(epoch["confidence.Entropy"]) < 0 for epoch in read_csv(curve))


def check_metric(project, output):
    table = project.table()
    assert all(0 < float(row["word_precision"]) <= 100 for row in table)
    assert re.search(r"(?m)^word_precision +\d+\.\d\d$", output)
    (claim,) = read_csv(project.folder / "results/comparisons.csv")
    difference = float(table[1]["word_precision"]) - float(table[0]["word_precision"])
    assert float(claim["word_precision_difference"]) == pytest.approx(difference, abs=0.011)

    module = project.folder / "precision.py"
    module.write_text(module.read_text().replace("scale = 100", "scale = 1"))
    output = project.shell(re.findall(r"(?m)^snakemake .*", SECTIONS["A metric"])[0])
    assert re.findall(r"rule (captioner|captions|scores):", output) == ["scores", "scores"]
    assert all(float(row["word_precision"]) <= 1 for row in project.table())


def check_reward(project, output):
    before = project.table()
    assert [row["model"] for row in before] == ["updown", "updown-brief"]

    module = project.folder / "rewards.py"
    module.write_text(module.read_text().replace("len(caption.split())", "2 * len(caption.split())"))
    output = project.shell(re.findall(r"(?m)^snakemake .*", SECTIONS["A reward"])[0])
    (trained,) = re.findall(r"output: work/captioner/(\S+)/done", output)
    assert "updown-brief-scst" in trained
    assert [then["run"] == now["run"] for then, now in zip(before, project.table(), strict=True)] == [
        True,
        False,
    ]


def check_notebook(project, output):
    (caption,) = re.findall(r"(?m)^caption: (.+)", output)
    assert re.findall(r"(?m)^attention: (\w+)", output) == caption.split()
    assert len(re.findall(r"(?m)^topic \d+: [01]\.\d\d(?: \w+){5}$", output)) == 3
    assert re.findall(r"(?m)^rank: \S+ (.+)", output) == [caption, "A dog on a beach."]


CHECKS = {
    "An attention module": check_attention,
    "A decoder": check_decoder,
    "The regions' boxes": check_boxes,
    "A loss term": check_loss_term,
    "A metric": check_metric,
    "A reward": check_reward,
    "A model in a notebook": check_notebook,
}


def test_every_section_with_commands_has_a_check():
    assert {heading for heading, text in SECTIONS.items() if "```sh" in text} == CHECKS.keys()


@pytest.mark.slow
def test_the_manual_works_as_written(tmp_path):
    project = Project(tmp_path)
    for heading, text in SECTIONS.items():
        if heading in CHECKS:
            CHECKS[heading](project, project.shell(as_script(text)))
