"""Every form of a table says when a row saw a share of the images, or kept its cross-entropy weights."""

import re

import pytest
from configs import result, tiny_plan

from topicap.cli import main
from topicap.io.files import read_csv
from topicap.pipeline.results.closing import closing_words
from topicap.report.text_tables import convert

SHARE = "trained on 50% of the training images"
KEPT = "SCST did not improve on validation, so seed 1 kept its cross-entropy weights"
# With this learning rate, self-critical training can only ruin the model.
HALF = {"train_share": 0.5, "xe": {"batch_images": 2}, "scst": {"epochs": 1, "learning_rate": 100}}
CONFIG = {
    "models": {
        "half": {"like": "aoanet", "overrides": HALF},
        "both": {"ensemble": ["half-scst", "aoanet-xe"]},
        "frozen": {"like": "aoanet", "overrides": {"start_from": "half-xe", "xe": {"epochs": 0}}},
    },
    "recipes": {"aoanet": {"scst": {"epochs": 1}}},
    "rows": ["aoanet-xe", "half-scst"],
    "comparisons": [["aoanet-xe", "half-scst"]],
    "papers": {"prior": {"table2": [["aoanet", "half"]]}},
}

pytestmark = pytest.mark.usefixtures("without_java")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("notes")


def has_both_notes(text):
    return SHARE in text.replace("\\%", "%") and KEPT in text


@pytest.mark.parametrize("name", ["table2.csv", "comparisons.csv", "prior/table2.csv"])
def test_every_file_and_printed_form_of_a_table_has_them(home, tmp_path, capsys, name):
    table = result(tiny_plan(home, CONFIG), name)
    assert has_both_notes(read_csv(table)[-1]["notes"])
    for form in ("md", "tex"):
        convert(table, tmp_path / f"table.{form}")
        assert has_both_notes((tmp_path / f"table.{form}").read_text())
    assert main(["table", str(table)]) == 0
    assert has_both_notes(capsys.readouterr().out)


def test_the_closing_message_has_them_on_the_rows_own_line(home):
    plan = tiny_plan(home, CONFIG)
    result(plan, "table2.csv")
    lines = closing_words(plan, has_report=False).splitlines()
    assert [line.split()[0] for line in lines if has_both_notes(line)] == ["half-scst"]
    assert [line for line in lines if line.startswith("aoanet-xe") and "training images" in line] == []


def test_the_report_has_them_with_the_answer_the_scores_and_the_comparisons(home):
    page = result(tiny_plan(home, CONFIG), "report.html").read_text()
    sections = dict(re.findall(r'(?s)<section id="(\w+)"(.*?)</section>', page))
    assert all(has_both_notes(sections[name]) for name in ("answer", "scores", "comparisons"))
    assert "not controlled: the rows also differ in xe.batch_images, train_share" in sections["answer"]


def test_an_ensemble_and_a_started_row_have_those_of_their_parts(home):
    both, frozen = read_csv(result(tiny_plan(home, CONFIG, {"rows": ["both", "frozen-xe"]}), "table2.csv"))
    assert f"its member half-scst: {SHARE}; its member half-scst: {KEPT}" in both["notes"]
    assert "aoanet-xe" not in both["notes"]
    assert f"its starting model half-xe: {SHARE}" in frozen["notes"]


def test_a_sweeps_trials_have_them(home):
    sweeps = {"beams": {"row": "half-scst", "settings": {"beam": [1, 2]}}}
    trials = read_csv(result(tiny_plan(home, CONFIG, {"sweeps": sweeps}), "sweeps.csv"))
    assert [trial["notes"] for trial in trials] == [f"{SHARE}; {KEPT}"] * 2


def test_the_report_of_one_seed_asks_for_more_and_gives_no_verdict(home):
    page = result(tiny_plan(home, CONFIG), "report.html").read_text()
    body = page[page.index("<body>") : page.index("<script")]
    assert ">Needs more seeds<" in body and "seeds: [1, 2, 3]" in body
    assert not re.search(r"(?i)\b(better|worse)\b", body)
