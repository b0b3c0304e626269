"""What `topicap.load` returns: its inputs, its attention, its topics and its ranking of captions."""

import json
import shutil

import numpy as np
import pytest
import torch
from configs import make, nested, result, tiny_plan, trained
from PIL import Image

import topicap
from topicap.data.scenes import write_scenes
from topicap.data.stored import read_identities
from topicap.features.boxes import region_boxes
from topicap.features.join import open_split
from topicap.inference.captions_file import read_captions
from topicap.inference.explanations import AttentionMap
from topicap.io.errors import InputError
from topicap.models.classifier import TopicClassifier
from topicap.models.order import OrderEmbeddings, all_violations
from topicap.models.stored import load_model
from topicap.pipeline.stages.captions import add_captions
from topicap.pipeline.stages.dataset import add_dataset
from topicap.text.tokenizers import Vocabulary
from topicap.topics.stored import top_words
from topicap.training.retrieval import Triples, embed

GRID = {"backbone": "builtin:histograms", "weights": "pretrained", "image_size": 64, "grid": 2}
SHORT = {"xe": {"epochs": 1}, "scst": {"epochs": 1}}
MODELS = {
    "no-prior": {"like": "updown-clta", "overrides": {"kl_weight": 0}},
    "joined": {"ensemble": ["updown-clta-xe", "t-oe-att-xe"]},
}

pytestmark = pytest.mark.usefixtures("without_java")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("loaded")
    write_scenes(folder / "data", {"train": 20, "val": 4, "test": 4}, seed=0)
    return folder


def plan_in(home, *layers):
    own = {
        "dataset": {"path": str(home / "data")},
        "features": {"regions": GRID, "resnet": GRID},
        "recipes": {"updown": SHORT, "guided": SHORT},
        "models": MODELS,
    }
    return tiny_plan(home, own, *layers)


def exported(home, row, *layers):
    folder = home / "results/models" / row
    return folder if folder.exists() else result(plan_in(home, *layers), f"models/{row}")


@pytest.fixture(scope="module")
def guided(home):
    return topicap.load(exported(home, "t-oe-att-xe"))


@pytest.fixture(scope="module")
def photo(home):
    """A picture that is not square, so that swapped axes would show."""
    return Image.open(min((home / "data").rglob("*.jpg"))).resize((90, 60))


def features_of(model, photo):
    return next(model.each([photo], None)).features


@pytest.mark.parametrize(
    "convert",
    [
        lambda pixels: pixels,
        lambda pixels: pixels / 255,
        lambda pixels: pixels.transpose(2, 0, 1),
        lambda pixels: np.dstack([pixels, np.full(pixels.shape[:2], 255, np.uint8)]),
        lambda pixels: torch.tensor(pixels),
        lambda pixels: (torch.tensor(pixels).permute(2, 0, 1) / 255).requires_grad_(),
    ],
    ids=["uint8", "floats", "channels first", "RGBA", "tensor", "tensor as from to_tensor"],
)
def test_an_array_is_read_as_the_picture_that_it_holds(guided, photo, convert):
    assert guided.candidates(convert(np.asarray(photo)), 2) == guided.candidates(photo, 2)


def test_a_batch_gives_a_list_and_a_grey_array_one_caption(guided, photo):
    pixels = np.asarray(photo)
    assert guided.caption(np.stack([pixels, pixels])) == [guided.caption(photo)] * 2
    assert guided.candidates(np.asarray(photo.convert("L"))) == guided.candidates(photo.convert("L"))


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (np.linspace(-2, 2, 48).reshape(4, 4, 3), "from -2 to 2. Do not normalise"),
        (np.full((8, 8, 3), 200.0), "float64 from 200 to 200"),
        (np.full((8, 8, 3), np.nan), "floats from 0 to 1"),
        (np.ones((8, 8, 3), np.int64), "must hold uint8"),
        (np.zeros((8, 8, 5), np.uint8), r"shape \[8, 8, 5\] is not an image"),
        (np.zeros((0, 8, 3)), "is not an image"),
        (torch.zeros(5), r"shape \[5\] is not an image"),
        (None, "not NoneType"),
        (b"\xff\xd8", "not bytes"),
    ],
)
def test_what_is_no_picture_is_refused_with_the_cause(guided, image, message):
    with pytest.raises(InputError, match=message):
        guided.caption(image)


def test_features_are_not_mistaken_for_a_grey_picture(guided, photo):
    with pytest.raises(InputError, match="looks like features"):
        guided.caption(features_of(guided, photo).regions.clip(0, 1))


def test_attention_has_a_distribution_over_the_regions_for_each_word(guided, photo):
    found = guided.attention(photo)
    assert found.caption == guided.caption(photo) and found.words == found.caption.split()
    assert found.weights.shape == (len(found.words), 4)
    np.testing.assert_allclose(found.weights.sum(1), 1, rtol=1e-5)
    np.testing.assert_allclose(found.boxes[1], [0.5, 0, 1, 0.5])
    with pytest.raises(InputError, match="takes one image"):
        guided.attention([photo])


def test_the_boxes_of_a_cropped_grid_cover_only_the_centre():
    origin = {"grid": 2, "preprocessing": {"crop_share": 0.5}}
    boxes = region_boxes(origin, None, (200, 100))
    np.testing.assert_allclose(boxes[[0, 3]], [[0.375, 0.25, 0.5, 0.5], [0.5, 0.5, 0.625, 0.75]])


def test_a_heatmap_adds_up_the_boxes_over_each_pixel():
    found = AttentionMap("a", ["a"], np.array([[0.25, 0.75]]), np.array([[0, 0, 1, 1], [0.5, 0, 1, 0.5]]))
    assert found.heatmaps(2, 4).tolist() == [[[0.25, 0.25, 1, 1], [0.25] * 4]]


def test_a_guided_models_topics_are_its_classifiers_with_the_ldas_words(home, guided, photo):
    plan = plan_in(home)
    run = plan.runs[trained(plan, "t-oe-att-xe")].stage.classifier
    pooled = torch.tensor(features_of(guided, photo).pooled).float()
    expected = load_model(run / "model", TopicClassifier)(pooled).sigmoid().topk(2)
    found, words = guided.topics(photo, 2), top_words(plan.runs[run].stage.topics, 20)
    assert [topic.number for topic in found] == expected.indices.tolist()
    assert [topic.probability for topic in found] == pytest.approx(expected.values.tolist())
    assert [topic.words for topic in found] == [words[topic.number] for topic in found]


def test_cltas_topics_keep_their_words_through_self_critical_training(home, photo):
    plan = plan_in(home)
    words = top_words(plan.runs[trained(plan, "updown-clta-xe")].stage.topics, 20)
    found = topicap.load(exported(home, "updown-clta-scst")).topics(photo, 100)
    assert sum(topic.probability for topic in found) == pytest.approx(1, abs=1e-4)
    assert {topic.number: topic.words for topic in found} == dict(enumerate(words))


def test_cltas_topics_have_no_words_without_an_lda(home, photo):
    assert [topic.words for topic in topicap.load(exported(home, "no-prior-xe")).topics(photo)] == [[]] * 3


def test_the_ranking_is_that_of_the_trained_order_embeddings(home, guided, photo):
    plan = plan_in(home)
    stage = plan.runs[trained(plan, "t-oe-att-xe")].stage
    vocabulary = Vocabulary.load(stage.vocabulary)
    captions = [" ".join(vocabulary.words[n : 2 * n + 1]) for n in range(1, 5)]
    targets = [vocabulary.target(caption.split(), 16) for caption in captions]
    pooled = torch.tensor(features_of(guided, photo).pooled[None]).float()
    model = load_model(stage.retrieval / "model", OrderEmbeddings, vocabulary)
    embedded = embed(model, vocabulary, Triples(pooled, torch.zeros(1, 12), targets, np.zeros(4)))
    violations = all_violations(embedded.images, embedded.captions)[0].tolist()

    typed = [f"{caption.capitalize()}." for caption in captions]
    ranked = guided.rank(photo, typed)
    assert [found.caption for found in ranked] == [typed[n] for n in np.argsort(violations)]
    assert [-found.score for found in ranked] == pytest.approx(sorted(violations), abs=1e-6)
    assert guided.rank(photo, []) == []
    with pytest.raises(InputError, match="has no words"):
        guided.rank(photo, ["..."])


def test_a_model_that_starts_from_a_folder_inherits_its_topics_and_ranking(home, guided, photo, tmp_path):
    start = shutil.copytree(exported(home, "t-oe-att-xe"), tmp_path / "start")
    copy = {"like": "t-oe-att", "overrides": {"start_from": str(start), "xe": {"epochs": 0}}}
    model = topicap.load(exported(home, "copy-xe", nested("models.copy", copy)))
    assert model.topics(photo) == guided.topics(photo)
    assert model.rank(photo, ["a red square"]) == guided.rank(photo, ["a red square"])


def test_an_older_export_captions_and_says_how_to_get_what_it_lacks(home, guided, photo, tmp_path):
    folder = shutil.copytree(exported(home, "t-oe-att-xe"), tmp_path / "older")
    row = json.loads((folder / "row.json").read_text())
    del row["ranking_weights"]
    (folder / "row.json").write_text(json.dumps(row))
    (folder / "topics.json").unlink()
    shutil.rmtree(folder / "order_embeddings")
    model = topicap.load(folder)
    assert model.identity == guided.identity  # so exporting again does not outdate a sheet's captions
    assert model.attention(photo).caption == guided.caption(photo)
    for call in (lambda: model.topics(photo), lambda: model.rank(photo, ["a dog"])):
        with pytest.raises(
            InputError, match=r"export it again with `snakemake .* results/models/t-oe-att-xe`"
        ):
            call()


@pytest.mark.parametrize(
    ("row", "method", "message"),
    [
        ("nearest", "attention", "has no attention"),
        ("nearest", "topics", "has no topics"),
        ("no-prior-xe", "rank", "has no order embeddings"),
        ("joined", "topics", "Load one of its members"),
        ("joined", "rank", "Load one of its members"),
    ],
)
def test_a_model_without_the_part_says_so(home, photo, row, method, message):
    arguments = [photo, ["a dog"]] if method == "rank" else [photo]
    with pytest.raises(InputError, match=message):
        getattr(topicap.load(exported(home, row)), method)(*arguments)


@pytest.fixture(scope="module")
def imported(home):
    """Return a model for imported features of width 10, and the plan that trained it."""
    (files := home / "arrays").mkdir()
    plan, rng = plan_in(home), np.random.default_rng(0)
    for image in read_identities(make(plan, add_dataset(plan))):
        np.save(files / f"{image.file.rpartition('/')[2][:-4]}.npy", rng.normal(size=(5, 10)))
    layer = nested("features.regions", {"backbone": "imported", "files": str(files)})
    return topicap.load(exported(home, "updown-xe", layer)), plan_in(home, layer)


def test_a_model_for_imported_features_captions_arrays_as_the_workflow_does(imported):
    model, plan = imported
    run = make(plan, add_captions(plan, plan.row("updown-xe"), 1))
    stage = plan.runs[run].stage
    store, images = open_split(stage.dataset, [stage.features], "test")
    arrays, expected = [store[image.key].regions for image in images], list(read_captions(run).values())
    assert model.caption(arrays) == expected
    assert model.caption(torch.tensor(arrays[0]).float()) == expected[0]
    assert model.candidates(arrays[0], 2) != model.candidates(arrays[1], 2)
    assert model.caption(arrays, top_k=5)[1] == model.caption(arrays[1], top_k=5)

    assert model.attention(arrays[0]).boxes is None
    boxes = np.array([[0, 0, 200, 100]] * 4 + [[50, 50, 100, 100]])
    assert model.attention({"features": arrays[0], "boxes": boxes}).boxes[4].tolist() == [0.25, 0.5, 0.5, 1]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("dog.jpg", r"cannot read a photograph.*\[regions, 10\]"),
        (Image.new("RGB", (8, 8)), "cannot read a photograph"),
        (np.zeros((8, 8, 3), np.uint8), "cannot read a photograph"),
        (np.zeros((5, 12)), r"shape \[5, 12\], but the model was trained on features of width 10"),
        (np.zeros((2, 5, 10)), "could be a batch or one feature map"),
        (np.full((5, 10), np.inf), "not finite"),
        ({"feat": np.zeros((5, 10))}, "must have the key `features`"),
        ({"features": np.zeros((5, 10)), "boxes": np.zeros((4, 4))}, r"in the shape \[5, 4\]"),
    ],
)
def test_a_model_for_imported_features_refuses_anything_else(imported, given, message):
    with pytest.raises(InputError, match=message):
        imported[0].caption(given)
