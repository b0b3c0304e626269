"""The stages, run in this process on generated scenes."""

import json
import shutil

import pytest
import torch
from coco_scenes import write_scenes
from configs import make, nested, result, tiny_plan, trained
from safetensors.torch import load_file

from topicap.cli import main
from topicap.data.stored import read_split
from topicap.features.extractor import GridExtractor
from topicap.features.store import FeatureStore
from topicap.inference.captioner import Captioner
from topicap.io.errors import InputError
from topicap.io.files import read_csv
from topicap.metrics import scoring
from topicap.metrics.java import JavaError
from topicap.pipeline.stages.captions import add_captions
from topicap.pipeline.stages.dataset import add_dataset
from topicap.pipeline.stages.features import add_features
from topicap.pipeline.stages.scenes import add_scenes
from topicap.text.tokenizers import Vocabulary
from topicap.training.captioning import CrossEntropy
from topicap.training.self_critical import SelfCritical

CPU = torch.device("cpu")
UPDOWN = {"rows": ["updown-xe"]}


class Killed(BaseException):
    pass


def count_calls(monkeypatch, cls, method, die_at=None):
    """The first argument of each call of a method, which can also be made to die."""
    calls, real = [], getattr(cls, method)

    def counted(self, *args):
        if len(calls) == die_at:
            raise Killed
        calls.append(args[0])
        return real(self, *args)

    monkeypatch.setattr(cls, method, counted)
    return calls


def table(plan):
    return read_csv(result(plan, "table2.csv"))[0]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("stages")


@pytest.fixture
def own_data(tmp_path):
    write_scenes(tmp_path / "data", {"train": 10, "val": 2, "test": 3}, seed=0)
    return nested("dataset.path", str(tmp_path / "data"))


@pytest.mark.parametrize("row", ["updown-xe", "t-oe-att-xe"])
def test_a_photograph_gets_the_same_caption_from_its_file_and_from_the_store(home, tmp_path, capsys, row):
    plan = tiny_plan(home, {"recipes": {recipe: {"xe": {"epochs": 16}} for recipe in ("updown", "guided")}})
    stored = json.loads((make(plan, add_captions(plan, plan.row(row), 1)) / "test_captions.json").read_text())
    model = shutil.copytree(result(plan, f"models/{row}"), tmp_path / "elsewhere")
    files = [
        str(make(plan, add_scenes(plan)) / image.file)
        for image in read_split(make(plan, add_dataset(plan)), "test")
    ]
    assert main(["caption", str(model), files[0], "absent.jpg", *files[1:]]) == 1
    printed = capsys.readouterr()
    assert printed.out.splitlines() == [
        f"{f}\t{found['caption']}" for f, found in zip(files, stored, strict=True)
    ]
    assert "absent.jpg: No such file" in printed.err and len({found["caption"] for found in stored}) > 1


def test_captioning_names_a_folder_that_holds_no_model(tmp_path, capsys):
    assert main(["caption", str(tmp_path), "photo.jpg"]) == 1
    assert f"{tmp_path} is not a model's folder" in capsys.readouterr().err


def test_a_model_refuses_other_features_of_the_same_shape(home):
    captioner = Captioner.load(trained(tiny_plan(home)) / "model", CPU)
    other = tiny_plan(home, nested("features.regions.crop", True))
    with pytest.raises(InputError, match="holds other features"):
        captioner.caption_store(FeatureStore(make(other, add_features(other, "regions"))), [], 1, 1)


def test_a_model_refuses_another_vocabulary_of_the_same_size(home, tmp_path):
    model = shutil.copytree(trained(tiny_plan(home)) / "model", tmp_path / "model")
    Vocabulary(Vocabulary.load(model).words[::-1]).save(model)
    with pytest.raises(InputError, match="not the one that its weights were trained with"):
        Captioner.load(model, CPU)


def test_training_killed_mid_epoch_resumes_but_not_with_another_rate(home, tmp_path, monkeypatch):
    whole = load_file(trained(tiny_plan(home)) / "model/weights.safetensors")
    plan = tiny_plan(tmp_path, nested("compute.checkpoint_minutes", 1e-9))
    with monkeypatch.context() as patch, pytest.raises(Killed):
        count_calls(patch, CrossEntropy, "losses", die_at=27)
        trained(plan)
    steps = count_calls(monkeypatch, CrossEntropy, "losses")
    trained(tiny_plan(tmp_path, nested("recipes.updown.xe.learning_rate", 0.001)))
    assert len(steps) == 64
    folder = trained(plan)
    assert len(steps) == 64 + 37 and not (folder / "checkpoint.pt").exists()
    torch.testing.assert_close(load_file(folder / "model/weights.safetensors"), whole, rtol=0, atol=0)


def test_killed_extraction_resumes(tmp_path, own_data, monkeypatch):
    plan = tiny_plan(tmp_path, own_data, nested("compute.batch_images", 4))
    with monkeypatch.context() as patch, pytest.raises(Killed):
        count_calls(patch, GridExtractor, "__call__", die_at=2)
        make(plan, add_features(plan, "regions"))
    batches = count_calls(monkeypatch, GridExtractor, "__call__")
    make(plan, add_features(plan, "regions"))
    assert [len(batch) for batch in batches] == [4, 3]


def test_a_cut_image_is_named_and_can_be_skipped_or_mended_with_no_work_lost(
    tmp_path, own_data, monkeypatch, capsys
):
    image = tmp_path / "data/train2014/COCO_train2014_000000000004.jpg"
    whole = image.read_bytes()
    image.write_bytes(whole[:900])
    with pytest.raises(SystemExit):
        table(tiny_plan(tmp_path, own_data, UPDOWN))
    assert f"1 of the images cannot be read:\n  {image}: image file is truncated" in capsys.readouterr().err
    assert not (tmp_path / "work/captioner").exists()

    batches = count_calls(monkeypatch, GridExtractor, "__call__")
    lost = (tmp_path / "data/val2014/COCO_val2014_000000000015.jpg").rename(tmp_path / "lost.jpg")
    row = table(tiny_plan(tmp_path, own_data, UPDOWN, nested("dataset.skip_bad_images", True)))
    assert "missing or unreadable images skipped: 2" in row["notes"] and batches == []

    image.write_bytes(whole)
    lost.rename(tmp_path / "data/val2014/COCO_val2014_000000000015.jpg")
    assert "skipped" not in table(tiny_plan(tmp_path, own_data, UPDOWN))["notes"]
    assert [len(batch) for batch in batches] == [1]


def test_karpathys_flickr_json_trains(tmp_path, own_data):
    """It has no `filepath` and no `cocoid`, its ids start at 0, and here validation is a single image."""
    files = sorted(shutil.copytree(tmp_path / "data/train2014", tmp_path / "flickr/images").iterdir())
    images = [
        {
            "filename": file.rename(file.with_name(f"photo{n}.jpg")).name,
            "imgid": n,
            "split": {0: "test", 1: "test", 2: "val"}.get(n, "train"),
            "sentences": [{"raw": f"A thing {n % 2}.", "tokens": ["a", "thing", str(n % 2)]}] * (1 + n),
        }
        for n, file in enumerate(files)
    ]
    (tmp_path / "flickr/dataset_flickr8k.json").write_text(json.dumps({"images": images}))
    plan = tiny_plan(tmp_path, UPDOWN, nested("dataset.path", str(tmp_path / "flickr")))
    row = table(plan)
    results = json.loads((tmp_path / row["run"] / "test_captions.json").read_text())
    assert [result["image_id"] for result in results] == ["photo0.jpg", "photo1.jpg"]
    assert float(row["bleu1"]) > 0 and row["published_cider"] == ""


def test_several_seeds_give_their_mean(home):
    first, second, both = (table(tiny_plan(home, UPDOWN, {"seeds": seeds})) for seeds in ([1], [2], [1, 2]))
    assert first["bleu1"] != second["bleu1"]
    assert float(both["bleu1"]) == pytest.approx(
        (float(first["bleu1"]) + float(second["bleu1"])) / 2, abs=0.011
    )
    assert (both["seeds"], both["run"]) == ("1 2", f"{first['run']} {second['run']}")


def test_a_failed_jar_stops_the_job_and_is_tried_again(home, monkeypatch, capsys):
    def out_of_memory(*_):
        raise JavaError("out of memory")

    monkeypatch.setattr(scoring, "unavailable", lambda *_: {})
    monkeypatch.setattr("topicap.pipeline.stages.scores.unavailable", lambda *_: {})
    monkeypatch.setattr("topicap.metrics.meteor._run_meteor", out_of_memory)
    plan = tiny_plan(home, UPDOWN, nested("evaluation.metrics", ["meteor"]))
    with pytest.raises(SystemExit):
        table(plan)
    assert "METEOR failed (out of memory). Run again, or take meteor out" in capsys.readouterr().err
    monkeypatch.setattr("topicap.metrics.meteor._run_meteor", lambda *_: [0.25])
    assert table(plan)["meteor"] == "25.00"


def test_the_table_says_when_scst_kept_the_cross_entropy_weights(home, monkeypatch):
    scores = iter([50.0, 40.0, 45.0])
    monkeypatch.setattr(SelfCritical, "validate", lambda _: {"val_cider": next(scores)})
    assert (
        "seed 1 kept its cross-entropy weights" in table(tiny_plan(home, {"rows": ["updown-scst"]}))["notes"]
    )


def test_a_grid_finer_than_the_feature_map_is_refused(home, capsys):
    plan = tiny_plan(home, nested("features.regions.grid", 7))
    with pytest.raises(SystemExit):
        make(plan, add_features(plan, "regions"))
    assert "a side of 2, too small for a grid of 7" in capsys.readouterr().err


def test_data_that_changes_under_a_running_workflow_is_refused(tmp_path, own_data, capsys):
    plan = tiny_plan(tmp_path, own_data)
    planned = add_dataset(plan)
    write_scenes(tmp_path / "data", {"train": 10, "val": 2, "test": 3}, seed=1)
    with pytest.raises(SystemExit):
        make(plan, planned)
    assert "has changed since the workflow started" in capsys.readouterr().err
