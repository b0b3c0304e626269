"""Verdicts on rows whose scores the tests choose, so that the right verdict is known."""

from dataclasses import replace

import numpy as np
import pytest
from configs import make, tiny_plan

from topicap.data.stored import read_split
from topicap.inference.captions_file import VALIDATION, write_captions
from topicap.io.files import read_csv, write_csv, write_record
from topicap.metrics.scoring import COLUMNS
from topicap.pipeline.results import closing
from topicap.pipeline.results.rows import table_row
from topicap.pipeline.stages.dataset import add_dataset
from topicap.report.comparisons import comparison_cells
from topicap.report.inputs import Pair
from topicap.report.paper_tables import write_prior_table2

IMAGES = 40


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    plan = tiny_plan(tmp_path_factory.mktemp("verdicts"))
    make(plan, add_dataset(plan))
    return plan


@pytest.fixture
def scored(plan, tmp_path):
    """Return a function that gives a row of the config runs with these validation and test scores."""
    rng = np.random.default_rng(0)

    def score(name, val, test, seeds=(1,), unreadable=0):
        runs = [tmp_path / "runs" / f"{name}-{seed}" for seed in seeds]
        for run in runs:
            noise = rng.normal(0, 5, IMAGES)
            per_image = test + noise - noise.mean()
            write_csv(run / "curve.csv", [{"epoch": 1, "val_cider": val}, {"epoch": 2, "val_cider": 0}])
            write_captions(run, dict.fromkeys(range(IMAGES), "a caption"))
            write_record(run, "summary", unreadable_images=unreadable)
            values = dict.fromkeys(COLUMNS, test)
            write_record(run, "scores", values=values, cider_per_image=per_image.tolist(), notes=[])
        row = table_row(plan, plan.row(name))
        return replace(row, seeds=seeds, captioners=runs, captions=runs, scores=runs)

    return score


@pytest.fixture
def closing_message(plan, monkeypatch):
    def say(*rows):
        monkeypatch.setattr(closing, "selected_rows", lambda _: rows)
        return closing.closing_words(plan, has_report=False)

    return say


@pytest.mark.parametrize(("test", "verdict"), [(90, "better"), (10, "worse"), (50, "no clear difference")])
def test_trained_rows_get_a_verdict_only_with_several_seeds(scored, tmp_path, test, verdict):
    def compared(seeds):
        pairs = [
            Pair(scored(f"aoanet-{how}", 50, 50, seeds), scored(f"aoanet-clta-{how}", 50, test, seeds))
            for how in ("xe", "scst")
        ]
        write_prior_table2(tmp_path / "table2.csv", [pairs])
        return comparison_cells(pairs[0]), read_csv(tmp_path / "table2.csv")[-1]["notes"]

    line, in_papers_table = compared((1,))
    assert line["verdict"] == "needs more seeds"
    assert "seeds: [1, 2, 3]" in line["notes"] and "seeds: [1, 2, 3]" in in_papers_table
    assert verdict not in in_papers_table

    line, in_papers_table = compared((1, 2, 3))
    assert line["verdict"] == verdict
    assert in_papers_table == f"xe_cider: {verdict}; scst_cider: {verdict}"


def test_one_run_that_stands_for_every_seed_counts_as_one_seed(scored):
    pinned = scored("updown-xe", 50, 90)
    runs = pinned.scores * 2
    pinned = replace(pinned, seeds=(1, 2), captioners=runs, captions=runs, scores=runs)
    line = comparison_cells(Pair(scored("aoanet-xe", 50, 50, (1, 2)), pinned))
    assert line["verdict"] == "needs more seeds"


def test_one_seed_gives_a_verdict_against_a_row_that_needs_no_training(scored):
    line = comparison_cells(Pair(scored("nearest", 20, 20), scored("aoanet-xe", 50, 50)))
    assert (line["verdict"], line["covers"], line["controlled"]) == ("better", "test images only", "")


@pytest.mark.parametrize(
    ("test", "verdict", "warning"),
    [(60, "better", None), (30, "no clear difference", "does not clearly beat"), (5, "worse", "loses to")],
)
def test_validation_chooses_the_best_row_and_test_judges_it(scored, closing_message, test, verdict, warning):
    said = closing_message(
        scored("updown-xe", val=70, test=99),
        scored("aoanet-xe", val=80, test=test),
        scored("nearest", 20, 30),
    )
    assert "The best row on validation is aoanet-xe, with CIDEr 80.0." in said
    assert f"On 40 test images, aoanet-xe has CIDEr {test}.0 against 30.0 for nearest: {verdict} (" in said
    assert said.count("On 40 test images") == 1 and "One seed cannot rank the trained rows" in said
    assert f"Warning: aoanet-xe {warning} nearest" in said if warning else "Warning: aoanet-xe" not in said


def test_nearest_is_not_the_best_row_even_with_the_highest_scores(scored, closing_message):
    said = closing_message(scored("nearest", 90, 90), scored("aoanet-xe", 10, 10))
    assert "Apart from the baseline nearest, the best row on validation is aoanet-xe" in said
    assert "aoanet-xe loses to nearest" in said and "One seed cannot" not in said


def test_tuning_is_judged_even_if_validation_chooses_the_untuned_model(scored, closing_message):
    said = closing_message(scored("pretrained", 40, 30), scored("pretrained-zero", 45, 50))
    assert (
        "best row on validation is pretrained-zero" in said and "pretrained loses to pretrained-zero" in said
    )


def test_a_published_difference_needs_one_paper_and_all_its_images(scored):
    def difference(baseline, unreadable=0):
        before = replace(scored(baseline, 50, 50), published={"cider": 113.3})
        after = replace(scored("updown-clta-xe", 50, 50, unreadable=unreadable), published={"cider": 115.0})
        return comparison_cells(Pair(before, after))["published_difference"]

    assert difference("updown-xe") == "1.70"
    assert difference("updown-xe", unreadable=1) == difference("t-oe-att-xe") == ""


@pytest.mark.parametrize(("lead", "best"), [(1, "pretrained"), (None, "aoanet-xe")])
def test_a_row_replaces_the_tuned_model_as_the_best_only_if_it_clearly_wins(
    plan, scored, closing_message, lead, best
):
    """The rival writes a reference for one more validation image than the tuned model does, or for all."""
    images = read_split(add_dataset(plan), "val")
    tuned, rival = scored("pretrained", 50, 50), scored("aoanet-xe", 60, 50)
    for row, right in ((tuned, 1), (rival, 1 + lead if lead else len(images))):
        written = {image.id: image.texts[0] if n < right else "nothing" for n, image in enumerate(images)}
        write_captions(row.captioners[0] / "model", written, VALIDATION)
    said = closing_message(rival, tuned)
    assert f"The best row on validation is {best}," in said and f"What {best} wrote" in said
    assert ("aoanet-xe has 60.0, but that lead may be chance" in said) == (best == "pretrained")
