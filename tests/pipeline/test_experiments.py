"""Longer runs, `start_from`, ensembles and diagnostics, with their jobs run in this process."""

import json
import shutil
from zipfile import ZipFile

import pytest
import torch
from coco_scenes import write_scenes
from configs import make, nested, result, tiny_plan, trained
from safetensors.torch import load_file
from tensorboardX.proto.event_pb2 import Event

import topicap
from topicap.cli import main
from topicap.data.stored import read_split
from topicap.inference.captions_file import read_captions
from topicap.io.errors import InputError
from topicap.io.files import read_csv
from topicap.models.kernels.captions import Captions
from topicap.pipeline.results import add_result
from topicap.pipeline.stages.captioner import add_captioner
from topicap.pipeline.stages.captions import add_captions
from topicap.pipeline.stages.dataset import add_dataset
from topicap.pipeline.stages.diagnostics import attention_statistics
from topicap.pipeline.stages.sae import add_sae
from topicap.pipeline.stages.scenes import add_scenes
from topicap.text.tokenizers import Vocabulary
from topicap.training.curve import read_curve
from topicap.training.update import Update

pytestmark = pytest.mark.usefixtures("without_java")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("experiments")


@pytest.fixture
def steps(monkeypatch):
    """The epoch of each update from now on."""
    seen, update = [], Update.__call__
    monkeypatch.setattr(
        Update, "__call__", lambda own, batch, epoch: seen.append(epoch) or update(own, batch, epoch)
    )
    return seen


def xe(**settings):
    return nested("recipes.updown.xe", settings)


def model(name, **entry):
    return {"models": {name: entry}}


@pytest.mark.parametrize(
    ("change", "first_epoch"),
    [
        ({}, 2),
        ({"decay": 0.5, "patience": 9}, 2),  # the first decay comes after epoch 3
        ({"decay": 0.5, "decay_every": 1}, 0),
        ({"label_smoothing": 0.1}, 0),
    ],
)
def test_a_longer_run_goes_on_only_where_the_schedule_so_far_is_the_same(
    tmp_path, steps, change, first_epoch
):
    trained(tiny_plan(tmp_path, xe(epochs=2)))
    steps.clear()
    trained(tiny_plan(tmp_path, xe(epochs=3, **change)))
    assert sorted(set(steps)) == list(range(first_epoch, 3))


def test_self_critical_runs_and_auto_encoders_go_on_too(home, steps):
    for epochs in (1, 2):
        plan = tiny_plan(
            home, nested("recipes.updown.scst.epochs", epochs), nested("priors.sae.epochs", epochs)
        )
        steps.clear()
        runs = trained(plan, "updown-scst"), make(plan, add_sae(plan, "vanilla"))
    assert set(steps) == {1} and [[row["epoch"] for row in read_curve(run)] for run in runs] == [
        [0, 1, 2],
        [1, 2],
    ]


def events(run):
    """A record is its length in 8 bytes, a checksum in 4, the event and another checksum."""
    for path in (run / "tensorboard").iterdir():
        data = path.read_bytes()
        while data:
            size = int.from_bytes(data[:8], "little")
            yield Event.FromString(data[12 : 12 + size])
            data = data[16 + size :]


def test_tensorboard_has_the_terms_the_rate_the_validation_and_captions(home):
    run = trained(tiny_plan(home), "updown-clta-sae-xe")
    values = [(event.step, value) for event in events(run) for value in event.summary.value]
    assert {value.tag for _, value in values} >= {
        *(f"training/{name}" for name in ("loss", "caption_loss", "sae_loss", "kl", "learning_rate")),
        "captions/text_summary",
    }
    scores = [(step, value.simple_value) for step, value in values if value.tag == "validation/val_cider"]
    assert scores == [(8 * row["epoch"], pytest.approx(row["val_cider"])) for row in read_curve(run)]


def test_a_row_starts_from_another_whose_weights_compete_as_epoch_0(home):
    tuned = model(
        "tuned", like="aoanet", overrides={"start_from": "aoanet-xe", "xe": {"epochs": 1, "learning_rate": 5}}
    )
    first, second = read_csv(
        result(tiny_plan(home, tuned, {"rows": ["aoanet-xe", "tuned-xe"]}), "table2.csv")
    )
    assert (second["best_epoch"], second["val_cider"], second["cider"]) == (
        "0",
        first["val_cider"],
        first["cider"],
    )
    assert "started from aoanet-xe" in second["notes"] and "kept its starting weights" in second["notes"]


@pytest.mark.parametrize("name", ["updown", "t-oe-att", "transformer"])
def test_a_folder_starts_another_dataset_with_the_words_that_both_have(home, tmp_path, name):
    source = shutil.copytree(result(tiny_plan(home), f"models/{name}-xe"), tmp_path / "source")
    write_scenes(tmp_path / "data", {"train": 12, "val": 3, "test": 3}, seed=4)
    path = tmp_path / "data/annotations/captions_train2014.json"
    path.write_text(path.read_text().replace("grass", "lawn"))
    moved = model("moved", like=name, overrides={"start_from": str(source), "xe": {"epochs": 0}})
    run = trained(tiny_plan(tmp_path, moved, nested("dataset.path", str(tmp_path / "data"))), "moved-xe")
    old, new = (Vocabulary.load(folder).numbers for folder in (source, run / "model"))
    before, after = (load_file(folder / "weights.safetensors") for folder in (source, run / "model"))
    shared = [word for word in new if word in old]
    assert "lawn" in new.keys() - old.keys() and any(old[word] != new[word] for word in shared)
    for key, weights in after.items():
        if "embed_word" in key or "to_words" in key:
            assert torch.equal(weights[[new[w] for w in shared]], before[key][[old[w] for w in shared]])
        else:
            assert torch.equal(weights, before[key])


@pytest.mark.parametrize(
    ("start", "overrides", "message"),
    [
        ("aoanet-xe", {}, "different architectures.*decoder: aoanet"),
        ("updown-xe", {"model": {"width": 8}}, "width: 32"),
        ("updwn-xe", {}, "nearest valid value is 'updown-xe'"),
        ("tuned-xe", {}, "go round in a circle"),
        ("no/such/folder", {}, "neither a row nor a model folder"),
        ("{results}/models/updown-xe", {}, "copy the folder elsewhere"),
    ],
)
def test_a_start_that_does_not_fit_stops_the_plan(home, start, overrides, message):
    result(tiny_plan(home), "models/updown-xe")
    tuned = model(
        "tuned", like="updown", overrides={"start_from": start.format(results=home / "results")} | overrides
    )
    with pytest.raises(InputError, match=message):
        plan = tiny_plan(home, tuned)
        add_captioner(plan, plan.row("tuned-xe"), 1)


def test_an_ensemble_across_decoders_and_features_is_a_row_whose_folder_captions_photographs(home, tmp_path):
    members = ["updown-xe", "t-oe-vgg-xe", "transformer-clta-sae-scst", "updown-xe-seed2"]
    plan = tiny_plan(
        home, model("all", ensemble=members, overrides={"search": {"length_penalty": 1}}), {"rows": ["all"]}
    )
    (row,) = read_csv(result(plan, "table2.csv"))
    assert row["training"] == "ensemble" and row["features"].count("+") == 1 and float(row["val_cider"]) > 0
    assert len(set(plan.runs[add_captioner(plan, plan.row("all"), 1)].stage.members)) == 4
    folder = shutil.copytree(result(plan, "models/all"), tmp_path / "model")
    photos = [add_scenes(plan) / image.file for image in read_split(add_dataset(plan), "test")]
    assert topicap.load(folder).caption(photos) == list(
        read_captions(add_captions(plan, plan.row("all"), 1)).values()
    )
    assert main(["caption", str(folder), str(photos[0]), "--attention", str(tmp_path)]) == 0
    assert "<h1>" in result(plan, "report.html").read_text()


def test_the_diagnostics_decode_no_test_image(home):
    one = model(
        "one",
        like="t-oe-resnet",
        overrides={"model": {"one_topic": True}, "guidance": {"retrieval": {"rectify": True}}},
    )
    plan = tiny_plan(home, one, {"rows": ["one-xe", "topic-xe", "updown-clta-sae-xe"]})
    names = [f"diagnostics/{name}.csv" for name in ("topic_leak", "topic_agreement", "auto_encoders")]
    leaks, (agreement,), (copying,) = (read_csv(result(plan, name)) for name in names)
    assert not {"captions", "scores"} & {run.stage.rule for run in plan.runs.values()}
    for leak in leaks:
        best = max(row["val_cider"] for row in read_curve(trained(plan, leak["row"])))
        assert float(leak["val_cider"]) == pytest.approx(best, abs=0.01)
    assert [leak["leak"] for leak in leaks] == [
        "the topic of the first reference",
        "the topics of all references",
    ]
    assert agreement["kl"] != agreement["kl_shuffled"] and agreement["topics"] == "8"
    assert float(copying["bleu4"]) < float(copying["bleu4_of_a_perfect_copy"]) <= 100


def test_attention_statistics_compare_consecutive_words_of_one_caption_over_its_real_regions():
    captions = Captions.pack([[[3, 0]], [[3, 4, 0]]], start=0)  # the second image's caption is packed first
    weights = torch.tensor([[1.0, 0, 0, 0], [1, 1, 0, 0], [0, 1, 0, 0], [2, 2, 0, 0], [0, 3, 1, 0]])
    mask = torch.tensor([[True, True, False, False], [True] * 4])
    found = {name: values.tolist() for name, values in attention_statistics(weights, captions, mask).items()}
    assert found == {
        "movement": [100, 0, 25],
        "from_uniform": [75, 0, 75, 0, 50],
        "weight_sum": [1, 2, 1, 4, 4],
    }


def test_attention_moves_and_its_control_does_not(home):
    control = model("control", like="updown", overrides={"model": {"attention": "mean"}})
    plan = tiny_plan(home, control, {"rows": ["updown-xe", "topic-xe", "control-xe"]})
    additive, mean = read_csv(result(plan, "diagnostics/attention_movement.csv"))
    assert (additive["row"], mean["row"]) == ("updown-xe", "control-xe")
    assert float(additive["movement"]) > 0 and float(additive["from_uniform"]) > 0
    assert [float(mean[name]) for name in ("movement", "from_uniform", "weight_sum")] == [0, 0, 1]


def test_a_submission_has_cocos_two_files_and_every_image(home, real_data, tmp_path, monkeypatch):
    monkeypatch.setattr("topicap.pipeline.stages.submission.SETS", {"val2014": 3, "test2014": 2})
    photos = sorted(real_data.glob("coco-sample/*2017/*.jpg"))
    folders = {"val2014": photos[:3], "test2014": photos[3:5]}
    for name, own in folders.items():
        (tmp_path / name).mkdir()
        for photo in own:
            shutil.copy(photo, tmp_path / name / f"COCO_{name}_{photo.name}")
    plan = tiny_plan(home, {"submission": {name: str(tmp_path / name) for name in folders}})
    with ZipFile(result(plan, "submission/updown-xe.zip")) as archive:
        found = {name: json.loads(archive.read(name)) for name in archive.namelist()}
    captioner = topicap.load(result(plan, "models/updown-xe"))
    assert found == {
        f"captions_{name}_updownxe_results.json": [
            {"image_id": int(p.stem), "caption": captioner.caption(p)} for p in own
        ]
        for name, own in folders.items()
    }


def test_a_submission_without_the_images_says_where_to_get_them(home):
    with pytest.raises(InputError, match=r"submission\.val2014: there is no.*zips/val2014\.zip"):
        add_result(
            tiny_plan(home, nested("submission.val2014", str(home / "absent"))), "submission/updown-xe.zip"
        )
