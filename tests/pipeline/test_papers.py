"""Both papers' rows, tables and figures, run in this process on generated scenes."""

import json
import shutil

import numpy as np
import pytest
import torch
from configs import make, nested, result, row_of, tiny_plan
from PIL import Image
from safetensors.torch import load_file
from toy_models import toy_decoder

from topicap.data.scenes import write_scenes
from topicap.data.stored import read_split
from topicap.data.subset import subset
from topicap.features.store import Features, FeatureStore, write_shard
from topicap.inference.captioner import Captioner
from topicap.io.files import read_csv
from topicap.models.classifier import TopicClassifier
from topicap.models.stored import load_model
from topicap.pipeline import guided_plan, prior_plan
from topicap.pipeline.catalogue import PAPER_RESULTS
from topicap.pipeline.job import Job
from topicap.pipeline.stages import captioner as captioner_stage
from topicap.pipeline.stages.shared import training_run
from topicap.topics.stored import read_posteriors, top_words
from topicap.training.loop import train

CPU = torch.device("cpu")
SIZES = {"train": 40, "val": 6, "test": 8}
FEWER = {
    "table3": ["updown", "updown-clta-sae"],
    "table3_shares": [0.5, 1.0],
    "table4a": ["updown", "updown-clta"],
    "table4b": ["updown-clta-sae", "updown-clta-vanilla-first"],
    "figure5": ["updown", "updown-clta-sae"],
}


@pytest.fixture(scope="module", autouse=True)
def without_java():
    """Scores are not under test here, and Java takes a second to start for each."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", "")
        yield


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("papers")
    write_scenes(folder / "data", SIZES, seed=0)
    return folder


def plan_in(folder, *layers):
    return tiny_plan(
        folder, nested("dataset.path", str(folder / "data")), nested("papers.prior", FEWER), *layers
    )


def trained(plan, row):
    return make(plan, plan.captioner(row_of(plan, row), 1))


def test_nothing_learned_or_generated_depends_on_the_test_captions(home, tmp_path):
    path = shutil.copytree(home / "data", tmp_path / "data") / "annotations/captions_val2014.json"
    annotations = json.loads(path.read_text())
    for number, annotation in enumerate(annotations["annotations"]):
        if annotation["image_id"] > SIZES["train"] + SIZES["val"]:
            annotation["caption"] = f"Blorp zorp {number % 3} blorp quux."
    path.write_text(json.dumps(annotations))
    true, nonsense = (read_csv(result(plan_in(folder), "table2.csv")) for folder in (home, tmp_path))
    assert len(true) == 12 and all(a["bleu1"] != b["bleu1"] for a, b in zip(true, nonsense, strict=True))

    assert all(float(row["cider"]) > 0 for row in true)
    patterns = ("*/*/model/*", "captions/*/test_captions.json", "*_topics/*/*.parquet")
    files = [file.relative_to(tmp_path) for pattern in patterns for file in (tmp_path / "work").glob(pattern)]
    assert {file.parts[1] for file in files} == {
        *("caption_topics", "sae", "image_topics", "classifier", "retrieval", "captioner", "captions")
    }
    assert [file for file in files if (home / file).read_bytes() != (tmp_path / file).read_bytes()] == []


@pytest.mark.parametrize("frozen", [True, False])
def test_a_frozen_sae_does_not_move_and_a_saved_model_holds_none_of_it(home, tmp_path, frozen):
    plan = plan_in(home, nested("recipes.updown.sae.frozen", frozen))
    job = Job.thaw(trained(plan, "updown-clta-sae-xe"))
    saved, pretrained = (
        load_file(folder / "model/weights.safetensors") for folder in (job.folder, job.inputs["sae"])
    )
    assert saved.keys() == toy_decoder(("updown", "clta")).state_dict().keys()

    job = Job(**vars(job) | {"folder": tmp_path})
    task = captioner_stage.make_task(job)
    train(lambda: task, training_run(job))
    now = {name.replace(".pretrained", ""): value for name, value in task.priors.branch.state_dict().items()}
    assert {
        torch.equal(now[name], value) for name, value in pretrained.items() if name.startswith("decoder.")
    } == {frozen}
    assert now["decoder.embed_word.affine.weight"][:, :32].any()  # the joint embedding learns either way


def test_each_caption_meets_its_own_prior_in_a_subset(home):
    plan = plan_in(home, nested("recipes.updown.train_share", 0.5), nested("text.captions_per_image", 3))
    job = Job.thaw(trained(plan, "updown-clta-xe"))
    task = captioner_stage.make_task(job)
    everything = [tokens for image in read_split(job.inputs["dataset"], "train") for tokens in image.tokens]
    posteriors, batch = (
        read_posteriors(job.inputs["topics"], "train"),
        task.load([7, 2, 19], np.random.default_rng(0)),
    )
    assert (task.examples, len(batch.topics)) == (20, 9)
    for row, prior in enumerate(batch.topics.numpy()):
        (place,) = np.flatnonzero((posteriors == prior).all(1))
        assert batch.captions.targets[
            batch.captions.caption == row
        ].tolist() == task.captioner.tokenizer.target(everything[place], 16)


def test_a_smaller_subset_lies_inside_a_larger_one():
    half, most = (set(subset(range(100), share, seed=3)) for share in (0.5, 0.75))
    assert (len(half), len(most)) == (50, 75) and half < most and half != set(subset(range(100), 0.5, seed=4))


def test_priors_can_be_restricted_to_the_subset(home):
    plan = plan_in(home, nested("priors.from_subset", True))
    whole, half = (make(plan, prior_plan.caption_topics(plan, 8, share)) for share in (1, 0.5))
    assert top_words(whole, 5) != top_words(half, 5)
    assert read_posteriors(half, "train").shape == (200, 8)


def test_self_critical_training_can_keep_the_priors(home):
    columns = [
        read_csv(
            trained(plan_in(home, nested("recipes.updown.scst.keep_priors", keep)), "updown-clta-sae-scst")
            / "curve.csv"
        )[1]
        for keep in (False, True)
    ]
    assert set(columns[1]) - set(columns[0]) == {"caption_loss", "sae_loss", "kl"}


def test_text_stages_need_no_images_and_learn_from_extra_captions(home, tmp_path, capsys):
    shutil.copytree(home / "data", tmp_path / "data", ignore=shutil.ignore_patterns("*.jpg"))
    leaked = read_split(make(plan_in(home), plan_in(home).dataset), "test")[0].texts[0]
    (tmp_path / "more.txt").write_text("A Zebra grazes.\r\n\r\n" * 50 + leaked, encoding="utf-16", newline="")
    plan = plan_in(tmp_path, nested("priors.extra_captions", str(tmp_path / "more.txt")))
    assert any(
        row["words"].split()[0] in ("zebra", "grazes") for row in read_csv(result(plan, "prior/topics8.csv"))
    )
    assert [row["model"] for row in read_csv(result(plan, "prior/table1.csv"))] == ["vanilla", "denoising"]
    said = capsys.readouterr().err
    assert (
        "on 251 examples" in said and "validation and test captions are also in priors.extra_captions" in said
    )
    assert not (tmp_path / "work/features").exists()


def test_a_guided_model_holds_its_classifier_and_embeddings_unchanged(home):
    plan = plan_in(home)
    guide = Captioner.load(trained(plan, "t-oe-att-scst") / "model", CPU).decoder.guide
    classifier = load_model(make(plan, guided_plan.classifier(plan, "resnet")) / "model", TopicClassifier)
    order = load_file(make(plan, guided_plan.retrieval(plan, "resnet")) / "model/weights.safetensors")
    torch.testing.assert_close(guide.classifier.state_dict(), classifier.state_dict(), rtol=0, atol=0)
    assert torch.equal(guide.image.weight, order["image.weight"]) and torch.equal(
        guide.topic.weight, order["topic.weight"]
    )
    first, *_, last = read_csv(trained(plan, "t-oe-att-xe") / "curve.csv")
    assert first["lambda"] != last["lambda"] and first["mu"] != last["mu"]


def test_the_guided_decoder_trains_on_a_varying_number_of_regions(tmp_path):
    write_scenes(tmp_path / "data", SIZES, seed=0)
    plan = plan_in(tmp_path)
    store = FeatureStore(make(plan, plan.features("resnet")))
    keys = [image.key for split in SIZES for image in read_split(make(plan, plan.dataset), split)]
    ragged = {
        key: Features(store[key].pooled.copy(), store[key].regions[: 1 + n % 4].copy())
        for n, key in enumerate(keys)
    }
    for shard in store.folder.glob("*.arrow"):
        shard.unlink()
    write_shard(store.folder, ragged, store.origin)
    first, *_, last = read_csv(trained(plan, "t-oe-att-xe") / "curve.csv")
    assert float(last["loss"]) < float(first["loss"])
    start, *later = read_csv(trained(plan, "t-oe-att-scst") / "curve.csv")
    assert float(start["val_cider"]) > 0 and all(float(epoch["reward"]) > 0 for epoch in later)


def test_the_prior_papers_table_2_marks_what_is_published_and_computes_improvements(home):
    rows = read_csv(result(plan_in(home), "prior/table2.csv"))
    assert [row["source"] for row in rows] == ["published"] * 5 + ["measured", "measured", "computed"] * 2
    baseline, method, gain = rows[5:8]
    main = {(row["model"], row["training"]): row for row in read_csv(result(plan_in(home), "table2.csv"))}
    assert (method["xe_cider"], method["scst_bleu1"]) == (
        main["updown-clta-sae", "xe"]["cider"],
        main["updown-clta-sae", "scst"]["bleu1"],
    )
    assert method["xe_cider"] != baseline["xe_cider"]
    assert float(gain["xe_cider"]) == pytest.approx(float(method["xe_cider"]) - float(baseline["xe_cider"]))
    assert gain["xe_spice"] == "" and (rows[2]["model"], rows[2]["dataset"], rows[2]["scst_cider"]) == (
        "Up-Down",
        "coco",
        "120.1",
    )


def test_table_3_says_where_the_priors_came_from_and_shares_its_full_runs(home):
    rows = read_csv(result(plan_in(home), "prior/table3.csv"))
    assert [(row["train_share"], row["priors_from"]) for row in rows] == [
        (share, source) for source in ("", "all training captions") for share in ("0.5", "1.0")
    ]
    assert rows[0]["run"] != rows[1]["run"] == read_csv(result(plan_in(home), "prior/table4a.csv"))[0]["run"]


@pytest.mark.parametrize("name", PAPER_RESULTS)
def test_every_result_is_written(home, name):
    path = result(plan_in(home), name)
    if name.endswith(".png"):
        assert np.asarray(Image.open(path).convert("L")).std() > 10
    else:
        measured = [row for row in read_csv(path) if row.get("source") != "published"]
        assert measured and all(row.get("dataset", "synthetic") == "synthetic" for row in measured)
        assert not any(
            value for row in measured for column, value in row.items() if column.startswith("published")
        )
