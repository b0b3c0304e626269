"""The commands that look at a workflow's folder, while it runs or after it has failed."""

from pathlib import Path

import pytest
from configs import BASELINES, make, nested, result, tiny_plan
from filelock import FileLock

from topicap.cli import main
from topicap.pipeline.cache import LOCK
from topicap.pipeline.config_history import save_last_config
from topicap.pipeline.stages.captioner import add_captioner
from topicap.pipeline.stages.scores import add_scores


@pytest.fixture
def started(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def start(*layers):
        plan = tiny_plan(Path(), {"rows": BASELINES}, nested("recipes.updown.xe.epochs", 1), *layers)
        save_last_config(plan.settings)
        return plan

    return start


def test_the_table_shows_the_rows_finished_so_far_and_never_an_earlier_configs(started, capsys):
    result(started({"rows": ["topic-xe"]}), "table2.csv")
    plan = started()
    make(plan, add_scores(plan, plan.row("updown-xe"), 1))
    other = add_captioner(plan, plan.row("aoanet-xe"), 1)
    plan.runs[other].write_settings()
    (other / "curve.csv").write_text("epoch\n1\n2\n")
    with FileLock(other / LOCK):
        assert main(["table"]) == 0
    printed = capsys.readouterr()
    assert [line.split()[1] for line in printed.out.split("\n\n")[0].splitlines()] == ["model", "updown"]
    assert "aoanet-xe is not finished: captioner running, 2 epochs done" in printed.err
    assert main(["table", "--format", "markdown"]) == 0
    printed = capsys.readouterr()
    assert "| prior | updown | xe |" in printed.out and "captioner stopped" in printed.err


def test_outside_a_workflows_folder_both_say_so(started, capsys):
    assert main(["runs"]) == main(["table"]) == 1
    assert capsys.readouterr().err.count("Run ") == 2
