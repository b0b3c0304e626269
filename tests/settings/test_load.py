import subprocess
import sys

import pytest
from configs import DEFAULT, ROOT, config, nested

from topicap.io.errors import InputError
from topicap.io.settings import Section
from topicap.models.settings import ATTENTIONS, DECODERS
from topicap.pipeline.stage import Stage
from topicap.pipeline.stages.dataset import Subset
from topicap.settings.load import load_settings
from topicap.settings.rows import select_rows
from topicap.training.settings import Schedule


@pytest.mark.parametrize("path", sorted((ROOT / "config").glob("*.yaml")), ids=lambda path: path.name)
def test_shipped_configs_load(path):
    settings = load_settings(config(path))
    assert [row.name for row in select_rows(settings)] == list(settings.rows)


def test_the_default_config_shows_every_key():
    text = DEFAULT.read_text()
    sections = [
        *Section.__subclasses__(),
        *Schedule.__subclasses__(),
        *(part.settings for part in (DECODERS | ATTENTIONS).values()),
    ]
    keys = {
        key for section in sections if not issubclass(section, Stage | Subset) for key in section.model_fields
    }
    assert {key for key in keys if f"{key}:" not in text} == set()


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("recipes.aoanet.model.width", 800_000, "width: 800000 should be less than or equal to 16384"),
        ("recipes.aoanet.model.refiner_layers", 600, "refiner_layers: 600 should be less than"),
        ("recipes.aoanet.beam", 10**6, "beam: 1000000 should be less than"),
        ("features.resnet.image_size", 22_400, "image_size: 22400 should be less than"),
        ("seed", 3, "seed: unknown key; the nearest valid one is seeds"),
        ("datset.path", "x", "datset: unknown key; the nearest valid one is dataset"),
        ("recipes.updown.xe.epoch", 3, "the nearest valid one is recipes.updown.xe.epochs"),
        ("recipes.aoanet.epochs", 3, "the nearest valid one is recipes.aoanet.xe.epochs"),
        (
            "recipes.updwn.beam",
            3,
            "recipes.updwn: nothing uses this name; the nearest valid key is recipes.updown",
        ),
        ("features.region.backbone", "torchvision:vgg19", "the nearest valid key is features.regions"),
        ("models.updwn.paper", "x", "the nearest valid key is models.updown"),
        ("models.updown.overrides.xe.lerning_rate", 1, "is models.updown.overrides.xe.learning_rate"),
        (
            "models.updown.recipe",
            "aoa",
            "models.updown.recipe: 'aoa' is not known; the nearest valid value is 'aoanet'",
        ),
        ("recipes.updown.features", "region", "recipes.updown.features: 'region' is not known"),
        ("rows", ["updown"], "rows: 'updown' is not known; the nearest valid value is 'updown-xe'"),
        ("rows", "updown-xe", "should be a list, such as [updown-xe]"),
        ("recipes.updown.scst.sample", 3, "the nearest valid one is recipes.updown.scst.samples"),
        ("recipes.updown.scst", {"baseline": "mean", "samples": 1}, "needs at least 2 samples"),
        ("recipes.updown.model.attention", "none", "the decoder updown needs an attention"),
        ("models.updown-low-rate.like", "updown-clta", "go round in a circle"),
        ("models.updown.like", "aoanet", "either `recipe` or `like`"),
        ("papers.prior.table3", ["updwon"], "papers.prior.table3: 'updwon' is not known"),
        ("rows", [], "at least one entry"),
        ("seeds", [1, 1], "each once"),
        ("seeds", [-1], "seeds.0: -1 should be greater than or equal to 0"),
        ("recipes.updown.beam", 0, "recipes.updown.beam: 0 should be greater than or equal to 1"),
        ("recipes.updown.beam", 2.5, "recipes.updown.beam: 2.5 should be a valid integer"),
        ("recipes.updown.beam", True, "recipes.updown.beam: True should be a number"),
        ("recipes.updown.xe.learning_rate", "fast", "learning_rate: 'fast' should be a valid number"),
        ("recipes.updown.xe.learning_rate", float("nan"), "should be a finite number"),
        ("recipes.updown.model.dropout", 1, "dropout: 1 should be less than 1"),
        ("recipes.updown.model.decoder", "up-down", "the nearest valid value is 'updown'"),
        (
            "recipes.aoanet.model.width",
            100,
            "recipes.aoanet.model: width (100) should be a multiple of heads (8)",
        ),
        ("features.regions.backbone", "resnet152", "the nearest valid value is 'torchvision:resnet152'"),
        (
            "features.regions.backbone",
            "facebook/dinov2-small",
            "value is 'huggingface:facebook/dinov2-small'",
        ),
        ("compute.device", "cpus", "the nearest is 'cpu'"),
        ("evaluation.metrics", ["rouge"], "the nearest valid value is 'rouge_l'"),
        ("dataset", "photos", "dataset: 'photos' should be a section"),
        ("dataset.path", "", "dataset.path: '' should be a path"),
        ("dataset.val_share", 0.95, "leave no images to train on"),
    ],
)
def test_an_error_names_its_key_and_the_nearest_valid_one(key, value, message):
    with pytest.raises(InputError) as raised:
        load_settings(config(nested(key, value)))
    assert message in str(raised.value)


def test_a_dotted_key_is_shown_as_nested():
    with pytest.raises(InputError, match=r"dataset: \{path: \.\.\.\}"):
        load_settings(config({"dataset.path": "photos"}))


def test_all_errors_come_in_one_message():
    with pytest.raises(InputError) as raised:
        load_settings(config({"sedes": [1], "text": {"min_count": 0}}))
    assert "sedes" in str(raised.value) and "text.min_count" in str(raised.value)


def test_strings_from_the_command_line_take_their_types():
    typed = {"seeds": ["2"], "dataset": {"path": "null", "skip_bad_images": "true"}}
    settings = load_settings(config(typed, nested("recipes.updown.xe.learning_rate", "1e-3")))
    assert (settings.seeds, settings.dataset.path, settings.dataset.skip_bad_images) == ((2,), None, True)
    assert settings.recipes["updown"].xe.learning_rate == 0.001


def test_a_row_is_its_recipe_with_overrides():
    model = {"recipe": "updown", "overrides": {"xe": {"learning_rate": 2e-4}}}
    (row,) = select_rows(load_settings(config({"models": {"slow": model}, "rows": ["slow-xe"]})))
    assert (row.recipe.xe.learning_rate, row.recipe.xe.epochs, row.recipe.beam) == (2e-4, 30, 5)


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("recipes.updown.model.widht", "unknown key; the nearest valid one is recipes.updown.model.width"),
        (
            "models.updown-clta.overrides.model.topic",
            "the nearest valid one is models.updown-clta.overrides.model.topics",
        ),
    ],
)
def test_a_key_that_the_model_does_not_read_is_an_error(key, message):
    with pytest.raises(InputError, match=message):
        load_settings(config(nested(key, 4)))


@pytest.mark.parametrize(
    "key", ["recipes.updown.model.refiner_layers", "models.updown-low-rate.overrides.model.topics"]
)
@pytest.mark.parametrize("value", [4, "banana"])
def test_a_key_of_another_decoder_or_attention_is_an_error(key, value):
    with pytest.raises(InputError, match=f"{key}: unknown key"):
        load_settings(config(nested(key, value)))


def test_a_recipe_can_change_its_attention_although_the_default_keys_stay_in_it():
    settings = load_settings(config(nested("recipes.updown.model.attention", "multi-head")))
    assert "attention_width" not in settings.recipes["updown"].architecture.model_dump()


def test_an_inherited_key_passes_through_a_model_that_does_not_read_it():
    settings = load_settings(config(ROOT / "config/flickr8k.yaml", ROOT / "config/study.yaml"))
    rows = {row.name: row.recipe.architecture.model_dump() for row in select_rows(settings)}
    assert "attention_width" not in rows["guided-oe-quarter-xe"]
    assert rows["guided-oe-att-quarter-xe"]["attention_width"] == 64


def test_every_row_of_the_flickr8k_config_trains_until_it_stops_improving():
    for row in select_rows(load_settings(config(ROOT / "config/flickr8k.yaml"))):
        assert row.recipe.xe.patience, row.name
        assert row.recipe.scst.patience, row.name


def test_planning_every_result_imports_no_torch(tmp_path):
    code = """
import sys, yaml, topicap.cli
from topicap import bundle
from topicap.pipeline import results, workflow
sweeps = {"sweeps": {"beams": {"row": "transformer-xe", "settings": {"beam": [1, 2]}}}}
_, planned = workflow.open_workflow(yaml.safe_load(bundle.DEFAULT_CONFIG.read_text()) | sweeps, True)
for name in [*results.RESULTS, "models/best", "models/pretrained", "models/nearest"]:
    planned.is_current(name)
print({"torch", "gensim"} & set(sys.modules))
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "set()\n", done.stderr
