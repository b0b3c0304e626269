"""The scoring stage, users' metrics in the tables and in the reward, and the check for missing tools."""

import re
from pathlib import Path
from types import SimpleNamespace

import pytest
from configs import make, nested, prepare, result, tiny_plan
from metrics.java_setups import fake_corenlp, fake_java, remove_java

from topicap.inference.captions_file import read_captions
from topicap.io.files import read_csv
from topicap.metrics.spice import CORENLP_JARS
from topicap.pipeline.stages.captions import add_captions
from topicap.pipeline.stages.scores import ScoringJobs, add_scores

METRICS = """
from topicap.metrics import Metric

class Letters(Metric):
    name = "letters"

    def score(self, captions, references):
        return [len(caption) for caption in captions]

class IsThere(Metric):
    name, needs_images = "is_there", True

    def score(self, captions, references):
        return [file.is_file() for file in self.images]
"""
OWN_METRIC = nested("evaluation.metrics", ["cider", "scored:Letters"])
OWN_REWARD = nested("recipes.updown.scst.reward", {"cider": 1.0, "scored:Letters": 0.1})


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("scored.py").write_text(METRICS)


def scoring_run(*layers, row="updown-xe"):
    plan = tiny_plan(Path(), *layers)
    return plan, plan.runs[add_scores(plan, plan.row(row), 1)]


def runs_for(*layers):
    plan, run = scoring_run(*layers, row="updown-scst")
    return {each.folder for each in plan.lineage([run.folder])}


def names(folders):
    return sorted(f"{folder.parent.name} {re.search('xe|scst', folder.name)[0]}" for folder in folders)


@pytest.mark.usefixtures("without_java")
@pytest.mark.parametrize(
    ("layer", "repeated"),
    [(OWN_METRIC, ["scores scst"]), (OWN_REWARD, ["captioner scst", "captions scst", "scores scst"])],
)
def test_adding_or_editing_a_class_repeats_only_the_stage_that_calls_it(layer, repeated):
    default, added = runs_for(), runs_for(layer)
    Path("scored.py").write_text(METRICS.replace("len(caption)", "2 * len(caption)"))
    assert names(added - default) == names(runs_for(layer) - added) == repeated
    assert runs_for() == default


@pytest.mark.usefixtures("without_java")
def test_spelling_out_the_default_reward_changes_no_hash():
    assert runs_for(nested("recipes.updown.scst.reward", {"scored:Letters": 0, "cider": 1})) == runs_for()


@pytest.mark.usefixtures("without_java")
def test_a_reward_replaces_the_default():
    plan = tiny_plan(Path(), nested("recipes.updown.scst.reward", {"rouge_l": 2}))
    assert plan.row("updown-scst").recipe.scst.reward == {"rouge_l": 2}


@pytest.mark.usefixtures("without_java")
def test_own_metrics_reach_the_table_and_the_comparisons(capsys):
    rows = ["updown-xe", "updown-scst"]
    metrics = nested("evaluation.metrics", ["cider", "bleu", "rouge_l", "scored:Letters", "scored:IsThere"])
    layers = ({"rows": rows, "comparisons": [rows]}, metrics, OWN_REWARD)
    plan = tiny_plan(Path(), *layers)
    table = read_csv(result(plan, "table2.csv"))
    means = []
    for name, line in zip(rows, table, strict=True):
        captions = read_captions(add_captions(plan, plan.row(name), 1)).values()
        means.append(sum(map(len, captions)) / len(captions))
        assert (line["letters"], line["is_there"]) == (f"{means[-1]:.2f}", "1.00")

    (line,) = read_csv(result(plan, "comparisons.csv"))
    assert line["letters_difference"] == f"{means[1] - means[0]:.2f}"
    verdicts = {column: cell for column, cell in line.items() if column.endswith("_verdict")}
    assert list(verdicts) == ["rouge_l_verdict", "is_there_verdict", "letters_verdict"]
    assert set(verdicts.values()) == {"needs more seeds"}

    plan, run = scoring_run(*layers, OWN_METRIC)
    prepare(plan, run.folder)
    Path("scored.py").write_text(METRICS + "# edited after planning")
    with pytest.raises(SystemExit):
        make(plan, run.folder)
    assert "scored:Letters has changed since the workflow started" in capsys.readouterr().err


def test_missing_tools_are_named_before_the_first_job(tmp_path, monkeypatch, server):
    def errors(metrics, corenlp=f"{server.url}/absent.zip"):
        _, run = scoring_run({"evaluation": {"metrics": metrics, "corenlp": corenlp}})
        return list(run.stage.preflight_errors(run.folder))

    remove_java(monkeypatch, tmp_path)
    assert errors(["bleu", "rouge_l", "cider"]) == []
    java, download = errors(["meteor", "spice"])
    assert "Install Java" in java and "take meteor and spice out of evaluation.metrics" in java
    assert "absent.zip cannot be downloaded" in download and "into work/corenlp" in download

    fake_java(monkeypatch, tmp_path, "")
    (folder,) = errors(["spice"], "jars")
    assert "jars should hold stanford-corenlp-3.6.0.jar" in folder
    assert errors(["spice"], str(fake_corenlp(tmp_path))) == []


@pytest.mark.usefixtures("without_java")
@pytest.mark.parametrize(
    ("metrics", "needs"),
    [
        (["cider"], [1, 1024, 0, []]),
        (["cider", "meteor"], [1, 3072, 1, []]),
        (["meteor", "spice"], [2, 5120, 1, [f"work/corenlp/{jar}" for jar in CORENLP_JARS]]),
    ],
)
def test_a_scoring_job_declares_what_it_needs(metrics, needs):
    plan, run = scoring_run(nested("evaluation.metrics", metrics))
    jobs = ScoringJobs(Path("work"), {"job": run}, plan)
    functions = (jobs.threads, jobs.memory_mb, jobs.large_scoring, jobs.jars_to_download)
    assert [function(SimpleNamespace(run="job")) for function in functions] == needs
