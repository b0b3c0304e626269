"""`dataset.limit`, and the smoke config that uses it."""

import pytest
from coco_scenes import write_scenes
from configs import ROOT, config, make, nested, tiny_plan

from topicap.data.dataset import SPLITS
from topicap.data.stored import read_files, read_split
from topicap.pipeline.registry import make_plan
from topicap.pipeline.results.rows import data_note
from topicap.pipeline.stages.captioner import add_captioner
from topicap.pipeline.stages.dataset import add_dataset, data_of
from topicap.pipeline.stages.download import add_download
from topicap.settings.load import load_settings
from topicap.settings.rows import select_rows


@pytest.fixture
def plan_with(tmp_path):
    write_scenes(tmp_path / "data", {"train": 12, "val": 4, "test": 4}, seed=0)
    return lambda limit: tiny_plan(tmp_path, {"dataset": {"path": str(tmp_path / "data"), "limit": limit}})


def ids(plan):
    folder = make(plan, add_dataset(plan))
    return {split: {image.id for image in read_split(folder, split)} for split in SPLITS}


def test_each_split_keeps_some_of_its_own_images_and_the_table_says_so(plan_with):
    whole, plan = ids(plan_with(None)), plan_with({"train": 5, "test": 2})
    few, more = ids(plan), ids(plan_with({"train": 8, "test": 3}))
    assert {split: len(few[split]) for split in SPLITS} == {"train": 5, "val": 4, "test": 2}
    assert all(few[split] <= more[split] <= whole[split] for split in SPLITS)
    assert len(read_files(add_dataset(plan))) == 11
    assert "limited to 5 / 4 / 2 images" in data_note(plan)


def test_a_limit_changes_a_models_hash_only_if_it_changes_what_the_model_reads(plan_with):
    def model(limit):
        plan = plan_with(limit)
        return add_captioner(plan, plan.row("updown-xe"), 1)

    assert model(None) == model({"train": 12, "val": 99}) == model({"test": 2})
    assert len({model(None), model({"train": 5}), model({"train": 6}), model({"val": 2})}) == 4


def test_generated_scenes_are_limited_too(tmp_path):
    assert len(ids(tiny_plan(tmp_path, nested("dataset.limit.train", 3)))["train"]) == 3


def test_the_smoke_config_shortens_every_default_row_and_shares_the_download(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    full, smoke = (make_plan(load_settings(config(*files))) for files in ([], [ROOT / "config/smoke.yaml"]))
    assert data_of(smoke).counts == {"train": 200, "val": 50, "test": 50}
    assert add_download(smoke) == add_download(full)
    assert smoke.settings.features == full.settings.features
    for short, long in zip(select_rows(smoke.settings), select_rows(full.settings), strict=True):
        assert short.recipe.model == long.recipe.model
        assert short.recipe.xe.epochs == short.recipe.scst.epochs == 1


def test_only_the_kept_images_count_as_missing(plan_with, tmp_path):
    for file in (tmp_path / "data/train2014").iterdir():
        file.unlink()
    assert len(data_of(plan_with({"train": 5})).missing) == 5
