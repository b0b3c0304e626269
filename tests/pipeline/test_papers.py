"""Both papers' rows, tables and figures, run in this process on generated scenes."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
from coco_scenes import write_scenes
from configs import make, nested, result, tiny_plan, trained
from matplotlib.figure import Figure
from PIL import Image
from safetensors.torch import load_file
from toy_models import toy_decoder

from topicap.data.stored import read_split
from topicap.data.subset import subset
from topicap.features.join import pooled_features
from topicap.features.store import Features, FeatureStore, write_shard
from topicap.inference.captioner import Captioner
from topicap.inference.captions_file import read_captions
from topicap.io.files import read_csv, read_record
from topicap.metrics.scoring import score_captions
from topicap.models.classifier import TopicClassifier
from topicap.models.sae import AutoEncoder
from topicap.models.stored import load_model
from topicap.pipeline.results import PAPER_RESULTS
from topicap.pipeline.stage import Job
from topicap.pipeline.stages.caption_topics import add_caption_topics
from topicap.pipeline.stages.captions import add_captions
from topicap.pipeline.stages.classifier import add_classifier
from topicap.pipeline.stages.dataset import add_dataset
from topicap.pipeline.stages.features import add_features
from topicap.pipeline.stages.image_topics import add_image_topics
from topicap.pipeline.stages.retrieval import add_retrieval
from topicap.pipeline.stages.sae import add_sae
from topicap.pipeline.stages.scores import add_scores
from topicap.pipeline.stages.vocabulary import add_vocabulary
from topicap.report.labels import model_name
from topicap.text.tokenizers import Vocabulary
from topicap.topics.stored import read_posteriors, top_words
from topicap.training.auto_encoding import clean_loss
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


pytestmark = pytest.mark.usefixtures("without_java")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("papers")
    write_scenes(folder / "data", SIZES, seed=0)
    return folder


def plan_in(folder, *layers):
    return tiny_plan(
        folder, nested("dataset.path", str(folder / "data")), nested("papers.prior", FEWER), *layers
    )


def test_nothing_learned_or_generated_depends_on_the_test_captions(home, tmp_path):
    path = shutil.copytree(home / "data", tmp_path / "data") / "annotations/captions_val2014.json"
    annotations = json.loads(path.read_text())
    for number, annotation in enumerate(annotations["annotations"]):
        if annotation["image_id"] > SIZES["train"] + SIZES["val"]:
            annotation["caption"] = f"Blorp zorp {number % 3} blorp quux."
    path.write_text(json.dumps(annotations))
    true, nonsense = (read_csv(result(plan_in(folder), "table2.csv")) for folder in (home, tmp_path))
    assert len(true) == 13 and all(a["bleu1"] != b["bleu1"] for a, b in zip(true, nonsense, strict=True))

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
    stage = plan.runs[run := trained(plan, "updown-clta-sae-xe")].stage
    saved, pretrained = (load_file(folder / "model/weights.safetensors") for folder in (run, stage.sae))
    assert saved.keys() == toy_decoder(("updown", "clta")).state_dict().keys()

    task = stage.task(tmp_path)
    train(lambda: task, stage.set_up_training(Job(tmp_path)))
    now = {
        name.replace(".pretrained", ""): value for name, value in task.objective.branch.state_dict().items()
    }
    assert {
        torch.equal(now[name], value) for name, value in pretrained.items() if name.startswith("decoder.")
    } == {frozen}
    assert now["decoder.embed_word.affine.weight"][:, :32].any()  # the joint embedding learns either way


def test_each_caption_meets_its_own_prior_in_a_subset(home):
    plan = plan_in(home, nested("recipes.updown.train_share", 0.5), nested("text.captions_per_image", 3))
    stage = plan.runs[trained(plan, "updown-clta-xe")].stage
    task = stage.task(home / "unused")
    everything = [tokens for image in read_split(stage.dataset, "train") for tokens in image.tokens]
    posteriors, batch = (
        read_posteriors(stage.topics, "train"),
        task.load([7, 2, 19], np.random.default_rng(0)),
    )
    assert (task.examples, len(batch.captions.topic_prior)) == (20, 9)
    for row, prior in enumerate(batch.captions.topic_prior.numpy()):
        (place,) = np.flatnonzero((posteriors == prior).all(1))
        assert batch.captions.targets[
            batch.captions.caption == row
        ].tolist() == task.captioner.tokenizer.target(everything[place], 16)


def test_a_smaller_subset_lies_inside_a_larger_one():
    half, most = (set(subset(range(100), share, seed=3)) for share in (0.5, 0.75))
    assert (len(half), len(most)) == (50, 75) and half < most and half != set(subset(range(100), 0.5, seed=4))


def test_priors_can_be_restricted_to_the_subset(home):
    plan = plan_in(home, nested("priors.from_subset", True))
    whole, half = (make(plan, add_caption_topics(plan, 8, share)) for share in (1, 0.5))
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
    plan = plan_in(home)
    leaked = read_split(make(plan, add_dataset(plan)), "test")[0].texts[0]
    (tmp_path / "more.txt").write_text("A Zebra grazes.\r\n\r\n" * 50 + leaked, encoding="utf-16", newline="")
    plan = plan_in(tmp_path, nested("priors.extra_captions", str(tmp_path / "more.txt")))
    assert any(
        row["words"].split()[0] in ("zebra", "grazes") for row in read_csv(result(plan, "prior/topics8.csv"))
    )
    assert [row["model"] for row in read_csv(result(plan, "prior/table1.csv"))] == ["vanilla", "denoising"]
    said = capsys.readouterr().err
    assert "on 250 examples" in said and "Dropped 1 of the 51 captions in more.txt" in said
    assert not (tmp_path / "work/features").exists()


def test_a_guided_model_holds_its_classifier_and_embeddings_unchanged(home):
    plan = plan_in(home)
    guide = Captioner.load(trained(plan, "t-oe-att-scst") / "model", CPU).decoder.guide
    classifier = load_model(make(plan, add_classifier(plan, "resnet")) / "model", TopicClassifier)
    order = load_file(make(plan, add_retrieval(plan, "resnet")) / "model/weights.safetensors")
    torch.testing.assert_close(guide.classifier.state_dict(), classifier.state_dict(), rtol=0, atol=0)
    assert torch.equal(guide.image.weight, order["image.weight"]) and torch.equal(
        guide.topic.weight, order["topic.weight"]
    )
    first, *_, last = read_csv(trained(plan, "t-oe-att-xe") / "curve.csv")
    assert first["lambda"] != last["lambda"] and first["mu"] != last["mu"]


def test_the_guided_decoder_trains_on_a_varying_number_of_regions(tmp_path):
    write_scenes(tmp_path / "data", SIZES, seed=0)
    plan = plan_in(tmp_path)
    store = FeatureStore(make(plan, add_features(plan, "resnet")))
    keys = [image.key for split in SIZES for image in read_split(make(plan, add_dataset(plan)), split)]
    ragged = {
        key: Features(store[key].pooled.copy(), store[key].regions[: 1 + n % 4].copy())
        for n, key in enumerate(keys)
    }
    for shard in store.folder.glob("*.arrow"):
        shard.unlink()
    write_shard(store.folder, ragged, store.origin)
    (store.folder / "finished.json").unlink()  # its job then finds every image there
    first, *_, last = read_csv(trained(plan, "t-oe-att-xe") / "curve.csv")
    assert float(last["loss"]) < float(first["loss"])
    start, *later = read_csv(trained(plan, "t-oe-att-scst") / "curve.csv")
    assert float(start["val_cider"]) > 0 and all(float(epoch["reward"]) > 0 for epoch in later)


def test_the_prior_papers_table_2_marks_what_is_published_and_computes_differences(home):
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


def measured(plan, name):
    rows = [row for row in read_csv(result(plan, name)) if row.get("source") != "published"]
    assert rows and all(row.get("dataset", "synthetic") == "synthetic" for row in rows)
    assert not any(value for row in rows for column, value in row.items() if column.startswith("published"))
    return rows


def rescored(plan, row, share=1.0):
    """BLEU-4 and CIDEr of the row's own stored captions."""
    row = replace(row := plan.row(row), recipe=row.recipe.model_copy(update={"train_share": share}))
    captions = read_captions(make(plan, add_captions(plan, row, 1)))
    references = [image.texts for image in read_split(add_dataset(plan), "test")]
    values = score_captions(list(captions.values()), references, ["bleu", "cider"]).values
    return [f"{values[column]:.2f}" for column in ("bleu4", "cider")]


@pytest.mark.parametrize(
    ("name", "models"),
    [
        ("prior/table3.csv", ["updown", "updown", "updown-clta-sae", "updown-clta-sae"]),
        ("prior/table4a.csv", FEWER["table4a"]),
        ("prior/table4b.csv", FEWER["table4b"]),
        ("guided/table1.csv", ["t-oe-att"]),
        ("guided/table2.csv", ["topic", "t-oe-vgg", "t-oe-resnet", "t-oe-att"]),
    ],
)
def test_each_row_of_a_table_scores_its_own_captions(home, name, models):
    rows = measured(plan := plan_in(home), name)
    assert [row["model"] for row in rows] == models
    for row in rows:
        share = float(row.get("train_share", 1))
        assert [row["bleu4"], row["cider"]] == rescored(plan, f"{row['model']}-xe", share)
    assert len({row["cider"] for row in rows}) >= min(2, len(rows))


def test_the_auto_encoders_table_gives_each_ones_loss_on_the_test_captions(home):
    plan = plan_in(home)
    for row in measured(plan, "prior/table1.csv"):
        vocabulary = Vocabulary.load(add_vocabulary(plan))
        model = load_model(add_sae(plan, row["model"]) / "model", AutoEncoder)
        test = [
            vocabulary.target(t, 16) for image in read_split(add_dataset(plan), "test") for t in image.tokens
        ]
        assert row["loss"] == f"{clean_loss(model, vocabulary, test):.2f}"


def test_the_classifiers_table_counts_its_guesses_on_the_validation_images(home):
    plan = plan_in(home)
    row = next(row for row in measured(plan, "guided/table3.csv") if row["model"].endswith("threshold 0.2"))
    stage = plan.runs[run := add_classifier(plan, "resnet")].stage
    pooled = pooled_features(FeatureStore(stage.features), read_split(stage.dataset, "val"))
    guessed = (load_model(run / "model", TopicClassifier)(torch.from_numpy(pooled)).sigmoid() >= 0.2).numpy()
    true = read_posteriors(stage.topics, "val") >= 0.1
    assert float(row["recall"]) == pytest.approx(
        100 * np.mean((guessed & true).sum(1) / true.sum(1)), abs=0.006
    )
    assert float(row["recall"]) > 0


def test_the_retrieval_table_gives_the_recalls_of_the_best_epoch(home):
    (row,) = measured(plan := plan_in(home), "guided/table4.csv")
    best = max(
        reversed(read_csv(add_retrieval(plan, "resnet") / "curve.csv")), key=lambda e: float(e["val_recall"])
    )
    assert [row[f"recall{k}"] for k in (1, 5, 10)] == [
        f"{float(best[f'val_recall{k}']):.2f}" for k in (1, 5, 10)
    ]


def test_the_topics_table_lists_each_topics_likeliest_words_first(home):
    rows = measured(plan := plan_in(home), "guided/topics.csv")
    stored = pq.read_table(add_image_topics(plan) / "words.parquet").to_pylist()
    assert [row["words"].split()[0] for row in rows] == [
        max(stored, key=lambda word, topic=topic: word["topics"][topic])["word"] for topic in range(12)
    ]


@pytest.fixture
def drawn(home, monkeypatch):
    """Writes a figure, and gives its plan and the axes that were saved."""

    def draw(name, *layers):
        figures, save = [], Figure.savefig
        monkeypatch.setattr(
            Figure, "savefig", lambda self, *a, **k: (figures.append(self), save(self, *a, **k))
        )
        plan = plan_in(home, *layers)
        assert result(plan, name).read_bytes()[1:4] == name[-3:].upper().encode()
        return plan, figures[0].axes

    return draw


def texts_under_images(axes):
    """For each image, its texts by their labels."""
    columns = ([" ".join(text.get_text().split()) for text in below.texts] for below in axes[1::2])
    return [dict(zip(texts[::2], texts[1::2], strict=True)) for texts in columns]


def first_captions(plan, model):
    return list(read_captions(make(plan, add_captions(plan, plan.row(f"{model}-xe"), 1))).values())[:4]


@pytest.mark.parametrize(
    ("name", "models"), [("prior/figure5.png", FEWER["figure5"]), ("guided/figure1.png", ["att", "t-oe-att"])]
)
def test_a_gallery_shows_each_models_captions_under_their_images(drawn, name, models):
    plan, axes = drawn(name)
    images, texts = read_split(add_dataset(plan), "test")[:4], texts_under_images(axes)
    for image, above, below in zip(images, axes[::2], texts, strict=True):
        assert np.array_equal(
            above.images[0].get_array(), Image.open(plan.settings.dataset.path / image.file)
        )
        assert below["Reference"] == image.texts[0]
    assert [[below[model_name(model)] for below in texts] for model in models] == [
        first_captions(plan, m) for m in models
    ]


def test_the_figure_of_failures_shows_the_images_with_the_lowest_cider(drawn):
    plan, axes = drawn("guided/figure3.png")
    cider = read_record(add_scores(plan, plan.row("t-oe-att-xe"), 1), "scores")["cider_per_image"]
    images, worst = read_split(add_dataset(plan), "test"), np.argsort(cider, kind="stable")[:4]
    assert worst.tolist() != [0, 1, 2, 3]
    assert [(below["Reference"], list(below)[-1]) for below in texts_under_images(axes)] == [
        (images[index].texts[0], f"T-OE-ATT (CIDEr {cider[index]:.1f})") for index in worst
    ]


@pytest.mark.parametrize("figure", ["prior/figure2", "guided/figure1", "guided/figure3", "guided/figure6"])
def test_a_figure_as_pdf_shows_the_chosen_images_in_their_order(home, drawn, figure):
    plan = plan_in(home)
    chosen = read_split(make(plan, add_dataset(plan)), "test")[:2:-1]
    names = [chosen[0].id, *(Path(image.file).name for image in chosen[1:])]
    _, axes = drawn(f"{figure}.pdf", nested("papers.images", {figure: names}))
    assert [below["Reference"] for below in texts_under_images(axes)] == [image.texts[0] for image in chosen]


def test_the_topic_figure_gives_the_words_of_the_topics_that_it_names(drawn):
    plan, axes = drawn("prior/figure2.png")
    texts, words = texts_under_images(axes), top_words(add_caption_topics(plan, 8), 20)
    assert [below["Generated"] for below in texts] == first_captions(plan, "updown-clta")
    topics = [(int(label.split()[1]), text) for below in texts for label, text in list(below.items())[2:]]
    assert len(topics) == 8 and all(text == ", ".join(words[topic]) for topic, text in topics)


def test_the_mu_figure_starts_from_the_learned_model(drawn):
    plan, axes = drawn("guided/figure6.png")
    texts = texts_under_images(axes)
    (_, learned, *fixed) = texts[0]
    assert fixed == ["μ = 0.3", "μ = 0.6"]
    assert [below[learned] for below in texts] == first_captions(plan, "t-oe-att")


def test_the_curves_are_those_of_the_runs_that_their_labels_name(drawn):
    def column(run, name):
        return [float(epoch[name]) for epoch in read_csv(run / "curve.csv")]

    plan, (axes,) = drawn("prior/figure4.png")
    assert {line.get_label(): list(line.get_ydata()) for line in axes.lines} == {
        model_name(kind): column(add_sae(plan, kind), "val_loss") for kind in ("vanilla", "denoising")
    }
    plan, (axes,) = drawn("guided/figure5.png")
    assert {line.get_label(): list(line.get_ydata()) for line in axes.lines} == {
        model_name(model): [start, *column(trained(plan, f"{model}-xe"), "mu")]
        for model, start in (("att", 0.3), ("t-oe-att", 0.5))
    }


def test_the_violations_figure_counts_every_validation_caption_in_each_histogram(drawn):
    _, axes = drawn("guided/figure4.png")
    assert [[sum(bars.datavalues) for bars in one.containers] for one in axes] == [[5 * SIZES["val"]] * 2] * 3


def test_every_result_of_the_papers_is_checked_in_this_file():
    names = {name.replace(".pdf", ".png") for name in PAPER_RESULTS}  # One function draws both.
    assert [name for name in names if f'"{name}"' not in Path(__file__).read_text()] == []
