"""A config for release 0.1.0 keeps its meaning, though it uses a name that the default config now has."""

import pytest
from configs import DEFAULT, ROOT, config, snakemake

from topicap.pipeline.config.files import read_configs
from topicap.pipeline.config.load import load_settings
from topicap.pipeline.config.rows import all_rows

NARROW = {"like": "updown", "overrides": {"model": {"width": 96}}}


def rows(*layers):
    return all_rows(load_settings(read_configs(DEFAULT, *layers)))


@pytest.mark.parametrize(
    "name", ["transformer", "transformer-clta", "pretrained", "pretrained-zero", "nearest"]
)
def test_a_model(name):
    found = rows({"models": {name: NARROW, "mine": NARROW}})
    assert found[f"{name}-xe"].recipe == found["mine-xe"].recipe


@pytest.mark.parametrize("name", ["transformer", "pretrained", "nearest"])
def test_a_recipe_takes_no_key_from_the_default_one(name):
    found = rows({"recipes": {name: config()["recipes"]["updown"]}, "models": {"mine": {"recipe": name}}})
    assert found["mine-xe"].recipe == found["updown-xe"].recipe


def test_features():
    own = {"features": {"pretrained": {"backbone": "torchvision:resnet18"}}}
    found = rows(own, {"recipes": {"updown": {"features": "pretrained"}}})
    assert found["updown-xe"].features == ["pretrained"] and "transformer-xe" in found


@pytest.mark.parametrize(
    "layer",
    [
        DEFAULT,
        ROOT / "config/best.yaml",
        {"features": {"pretrained": {"backbone": "pretrained:/models/base"}}},
        {"models": {"transformer": {"overrides": {"beam": 1}}}},
    ],
)
def test_overrides_of_the_default_entries_still_merge(layer):
    assert read_configs(DEFAULT, layer) == config(layer)


def test_the_checkouts_snakefile_plans_such_a_model(tmp_path):
    own = {"models": {"transformer": NARROW}, "rows": ["transformer-xe"]}
    assert "transformer-xe-seed1" in snakemake(tmp_path, own, args=["--dry-run"]).stdout
