"""What each change reruns, read off the runs' hashes."""

import json
import os
import re

import pytest
from coco_scenes import write_scenes
from configs import nested, tiny_plan

from topicap.data import fingerprint
from topicap.io.errors import InputError
from topicap.pipeline.cache import hash_of
from topicap.pipeline.stages.captioner import add_captioner
from topicap.pipeline.stages.scores import add_scores

TRAINING = {"captioner", "captions", "scores"}


@pytest.fixture
def data(tmp_path):
    write_scenes(tmp_path / "data", {"train": 6, "val": 2, "test": 2}, seed=0)  # images 1-6, 7-8, 9-10
    return tmp_path / "data"


def folders(data, *layers, row="updown-xe"):
    plan = tiny_plan(data.parent, nested("dataset.path", str(data)), *layers)
    runs = plan.lineage([add_scores(plan, plan.row(row), plan.settings.seeds[0])])
    return {f"{run.stage.rule}/{run.folder.name}" for run in runs}


def stages(new_folders):
    return {folder.split("/")[0] for folder in new_folders}


@pytest.mark.parametrize(
    ("key", "value", "rerun"),
    [
        ("compute", {"device": "cuda", "precision": "bf16", "threads": 3, "batch_images": 5}, set()),
        ("work_dir", "{data}/../elsewhere", set()),
        ("dataset.skip_bad_images", True, set()),
        ("dataset.seed", 5, set()),
        ("recipes.aoanet.model.width", 64, set()),
        ("evaluation.metrics", ["cider"], {"scores"}),
        ("recipes.updown.beam", 3, {"captions", "scores"}),
        ("recipes.updown.xe.learning_rate", 0.1, TRAINING),
        ("recipes.updown.model.attention", "multi-head", TRAINING),
        ("seeds", [2], TRAINING),
        ("text.train_words", 9, TRAINING),
        ("text.min_count", 1, {"vocabulary", *TRAINING}),
        ("features.regions.grid", 1, {"features", *TRAINING}),
        ("features.regions.weights", "pretrained", {"backbone", "features", *TRAINING}),
    ],
)
def test_a_setting_reruns_what_reads_it(data, key, value, rerun):
    value = value.format(data=data) if isinstance(value, str) else value
    assert stages(folders(data, nested(key, value)) - folders(data)) == rerun


@pytest.mark.parametrize(
    ("part", "image", "rerun"),
    [("train", 1, {"vocabulary", *TRAINING}), ("val", 7, TRAINING), ("val", 9, {"scores"})],
    ids=["train", "val", "test"],
)
def test_a_caption_edit_reruns_what_reads_its_split(data, part, image, rerun):
    before, path = folders(data), data / f"annotations/captions_{part}2014.json"
    annotations = json.loads(path.read_text())
    next(a for a in annotations["annotations"] if a["image_id"] == image)["caption"] = "Something else."
    path.write_text(json.dumps(annotations))
    assert stages(folders(data) - before) == {"dataset", *rerun}


def test_another_test_image_retrains_nothing(data):
    before = folders(data)
    with (data / "val2014/COCO_val2014_000000000009.jpg").open("ab") as image:
        image.write(b"\0")
    assert stages(folders(data) - before) == {"dataset", "features", "captions", "scores"}


def test_raw_data_is_known_by_its_content(data):
    before = folders(data)
    path = data / "annotations/captions_train2014.json"
    path.write_text(json.dumps(json.loads(path.read_text()), indent=4))
    for file in data.rglob("*"):
        os.utime(file, (1, 1))
    assert folders(data) == before
    assert folders(data.rename(data.with_name("moved"))) == before


def test_unchanged_data_is_not_read_again(data, monkeypatch):
    before = folders(data)
    monkeypatch.setattr(fingerprint, "read_dataset", None)
    assert folders(data) == before


def test_local_weights_are_known_by_their_content(data):
    def with_weights(name, content):
        (data.parent / name).write_text(content)
        return folders(data, nested("features.regions.weights", str(data.parent / name)))

    assert with_weights("a.pth", "one") == with_weights("b.pth", "one") != with_weights("a.pth", "other")
    with pytest.raises(
        InputError, match=r"features\.regions\.weights: there is no file or folder absent\.pth"
    ):
        folders(data, nested("features.regions.weights", "absent.pth"))


def test_a_missing_image_is_named_before_any_job(data):
    (data / "train2014/COCO_train2014_000000000003.jpg").unlink()
    with pytest.raises(InputError, match=r"000003\.jpg.*skip_bad_images"):
        folders(data)


def test_an_empty_split_is_named_before_any_job(data):
    path = data / "annotations/captions_train2014.json"
    annotations = json.loads(path.read_text())
    for annotation in annotations["annotations"]:
        annotation["caption"] = " "
    path.write_text(json.dumps(annotations))
    with pytest.raises(InputError, match="no captioned image in its train split"):
        folders(data)


@pytest.mark.parametrize(
    ("row", "key", "value", "rerun"),
    [
        ("updown-xe", "priors.sae.width", 5, set()),
        ("updown-xe", "recipes.updown.kl_weight", 0.5, set()),
        ("updown-xe", "recipes.updown.sae.state", "first", set()),
        ("updown-xe", "recipes.updown.scst.samples", 3, set()),
        ("updown-clta-sae-xe", "recipes.updown.kl_weight", 0.5, TRAINING),
        ("updown-clta-sae-xe", "recipes.updown.train_share", 0.5, TRAINING),
        ("updown-clta-sae-xe", "priors.sae.width", 5, {"sae", *TRAINING}),
        ("updown-clta-sae-xe", "priors.lda.passes", 1, {"caption_topics", *TRAINING}),
        ("updown-clta-sae-xe", "priors.from_subset", True, set()),
        ("updown-clta-vanilla-xe", "priors.word_drop", 0.3, set()),
        ("updown-clta-xe", "recipes.updown.model.attention_width", 7, set()),
        ("t-oe-resnet-xe", "recipes.guided.model.mu", 0.2, set()),
        ("t-oe-att-xe", "recipes.guided.model.mu", 0.2, TRAINING),
        ("topic-xe", "guidance.retrieval.margin", 0.2, set()),
        ("t-oe-att-xe", "guidance.retrieval.margin", 0.2, {"retrieval", *TRAINING}),
        ("t-oe-att-xe", "guidance.classifier.epochs", 3, {"classifier", "retrieval", *TRAINING}),
        ("t-oe-att-xe", "guidance.topics", 5, {"image_topics", "classifier", "retrieval", *TRAINING}),
    ],
)
def test_a_papers_setting_reruns_what_reads_it(data, row, key, value, rerun):
    assert stages(folders(data, nested(key, value), row=row) - folders(data, row=row)) == rerun


def test_self_critical_settings_keep_the_cross_entropy_run(data):
    changed = folders(data, nested("recipes.updown.scst.samples", 3), row="updown-scst")
    assert {"-xe-" in folder for folder in changed - folders(data, row="updown-scst")} == {False}


def test_a_renamed_image_folder_updates_the_dataset_alone(data):
    before = folders(data)
    (data / "images").mkdir()
    (data / "train2014").rename(data / "images/train2014")
    assert stages(folders(data) - before) == {"dataset"}


def test_a_job_is_named_after_its_model_and_a_folder_is_found_by_its_hash(data):
    plan = tiny_plan(data.parent, nested("dataset.path", str(data)))
    folder = add_captioner(plan, plan.row("updown-clta-sae-xe"), 1)
    assert re.fullmatch(r"\w+-updown-clta-sae-xe-seed1-[0-9a-f]{12}", folder.name)
    (renamed := folder.with_name(f"mine-{hash_of(folder)}")).mkdir(parents=True)
    plan = tiny_plan(data.parent, nested("dataset.path", str(data)))
    assert add_captioner(plan, plan.row("updown-clta-sae-xe"), 1) == renamed
