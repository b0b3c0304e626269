"""Which rows of a plan on COCO have a paper's figure, and which comparisons are controlled."""

import pytest
from configs import DEMO, config, nested

from topicap.pipeline.registry import make_plan
from topicap.pipeline.results import add_result
from topicap.pipeline.results.published import published_scores_of
from topicap.settings.load import load_settings

COCO_DETECTOR = {"features": {"regions": {"backbone": "detectron2:coco-r101-c4", "allow_seen_images": True}}}
IMPORTED = {"backbone": "imported", "files": "trainval_36"}


@pytest.fixture(autouse=True)
def in_an_empty_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def plan_of(*layers):
    return make_plan(load_settings(config(*layers)), errors=[])


def published(row, *layers):
    plan = plan_of(*layers)
    return published_scores_of(plan, plan.row(row))


def handed_to(name, *layers):
    return add_result(plan_of(*layers), name).writer.keywords


def test_by_default_every_row_of_the_papers_has_its_figure():
    rows = handed_to("table2.csv")["rows"]
    assert [row.name for row in rows if not row.published_cider] == ["updown-low-rate-xe"]
    assert not any(row.features_note for row in rows)


def test_with_the_coco_detector_only_the_guided_rows_have_figures():
    rows = handed_to("table2.csv", COCO_DETECTOR)["rows"]
    assert all("this split holds out" in row.features_note for row in rows[4:])
    assert {row.name: row.published_cider for row in rows if row.published_cider} == {
        "topic-xe": 80.2,
        "t-oe-vgg-xe": 112.7,
        "t-oe-resnet-xe": 114.4,
        "t-oe-att-xe": 115.9,
    }
    assert published("updown-xe", COCO_DETECTOR).note.endswith("differs from the paper's in features")


@pytest.mark.parametrize(
    "change",
    [
        {},
        nested("features.regions", IMPORTED),
        {"features": {"mine": IMPORTED}, "recipes": {"updown": {"features": "mine"}}},
        {"seeds": [4, 5], "priors": {"seed": 2}, "compute": {"threads": 1}},
        {"priors": {"sae": {"epochs": 1}}, "guidance": {"topics": 5}},  # which this row does not read
        nested("recipes.updown.scst.epochs", 1),
        nested("models.updown-clta.published_cider", {"xe": 1.0}),
    ],
)
def test_a_row_with_the_papers_data_and_settings_has_its_figure(change):
    assert published("updown-clta-xe", change).cider == 115.0


@pytest.mark.parametrize(
    ("row", "key", "value", "named"),
    [
        ("updown-xe", "recipes.updown.xe.epochs", 1, "xe.epochs"),
        ("updown-scst", "recipes.updown.xe.epochs", 1, "xe.epochs"),
        ("updown-scst", "recipes.updown.scst.baseline", "mean", "scst.baseline"),
        ("updown-xe", "recipes.updown.train_share", 0.5, "train_share"),
        ("updown-xe", "recipes.updown.beam", 1, "beam"),
        ("updown-xe", "recipes.updown.search.length_penalty", 1, "search.length_penalty"),
        ("updown-xe", "models.updown.overrides.model.width", 8, "model.width"),
        ("updown-xe", "text.min_count", 1, "text.min_count"),
        ("updown-xe", "features.regions.weights", "untrained", "features"),
        ("updown-xe", "features.regions.check_weights", False, "features"),
        ("updown-xe", "features.regions.min_regions", 10, "features"),
        ("updown-clta-xe", "models.updown-low-rate.overrides.xe.learning_rate", 0.1, "xe.learning_rate"),
        ("updown-clta-xe", "priors.extra_captions", "more.txt", "priors.extra_captions"),
        ("updown-clta-sae-xe", "priors.sae.epochs", 1, "priors.sae.epochs"),
        ("t-oe-att-xe", "guidance.retrieval.rectify", True, "guidance.retrieval.rectify"),
        ("t-oe-att-xe", "features.resnet.backbone", "torchvision:resnet50", "features"),
        ("t-oe-att-xe", "features.resnet", IMPORTED, "features"),
    ],
)
def test_a_row_with_other_settings_has_no_figure_and_says_why(row, key, value, named):
    assert published(row).cider
    found = published(row, nested(key, value))
    assert found.cider is None and found.note.endswith(f"in {named}")


def test_no_other_model_or_dataset_has_a_figure():
    models = {"twin": {"like": "updown"}, "own": {"like": "updown", "published_cider": {"xe": 100}}}
    for row in ("twin-xe", "own-xe", "updown-low-rate-xe"):
        assert published(row, {"models": models}).cider is None
    assert published("updown-xe", nested("dataset.path", None)).cider is None


def test_the_prior_papers_other_tables_check_their_settings_too():
    only_updown = nested("papers.prior.table3", ["updown"])
    rows = handed_to("prior/table3.csv", only_updown)["rows"]
    assert [row.published_cider for row in rows] == [112.0, 112.7, 113.3]
    rows = handed_to("prior/table3.csv", only_updown, nested("recipes.updown.xe.epochs", 1))["rows"]
    assert [row.published_cider for row in rows] == [None] * 3

    assert handed_to("prior/table1.csv")["as_published"] == ["vanilla", "denoising"]
    assert handed_to("prior/table1.csv", nested("priors.word_drop", 0.1))["as_published"] == ["vanilla"]
    assert handed_to("prior/table1.csv", nested("priors.sae.width", 512))["as_published"] == []


def test_the_default_comparisons_that_also_change_the_learning_rate_are_marked():
    pairs = handed_to("comparisons.csv")["pairs"]
    assert ("updown-low-rate-xe", "updown-clta-sae-xe") in [(p.baseline.name, p.method.name) for p in pairs]
    assert {pair.baseline.name: (pair.confounds, pair.control) for pair in pairs if pair.confounds} == {
        "updown-xe": (["xe.learning_rate"], "updown-low-rate-xe"),
        "updown-scst": (["xe.learning_rate"], ""),
    }


def test_a_comparison_of_the_training_alone_is_controlled():
    comparisons = [["updown-xe", "updown-low-rate-xe"], ["updown-xe", "updown-scst"]]
    slower = nested("models.updown-low-rate.overrides.xe.learning_rate", 1e-4)
    pairs = handed_to("comparisons.csv", DEMO, slower, {"comparisons": comparisons})["pairs"]
    assert [pair.confounds for pair in pairs] == [[], []]
