"""The report and the comparisons, from a sheet whose captions would be markup if they were not escaped."""

import html
import re
import shutil

import numpy as np
import pytest
from coco_scenes import write_scenes
from configs import result, tiny_plan, trained

from topicap.data.read import read_dataset
from topicap.data.stored import read_split
from topicap.features.store import FeatureStore
from topicap.inference.captioner import Captioner
from topicap.inference.captions_file import read_captions
from topicap.io.files import read_csv, read_record
from topicap.pipeline.stages.captions import add_captions
from topicap.pipeline.stages.dataset import add_dataset
from topicap.pipeline.stages.scores import add_scores

MARKUP = "=1+1 </dd><script>document.title='broken'</script> & <b>"
TITLES = {
    "updown-xe": "Up-Down",
    "updown-clta-sae-xe": "Up-Down + CLTA + SAE",
    "updown-scst": "Up-Down (self-critical)",
    "topic-xe": "Topic-guided LSTM",
    "nearest": "Nearest neighbour",
}
ROWS = list(TITLES)


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    home = tmp_path_factory.mktemp("page")
    write_scenes(home / "data", {"train": 40, "val": 6, "test": 8}, seed=0)
    images = read_dataset(home / "data").images
    escaped = html.escape(html.escape(MARKUP))  # Readers remove tags, but give back those that were escaped.
    rows = [f"{i.file}\t{escaped}\t{i.split}\n" for i in images if i.split == "test"]
    rows += [f"{i.file}\t{caption.text}\t{i.split}\n" for i in images for caption in i.captions]
    shutil.rmtree(home / "data/annotations")
    (home / "data/captions.tsv").write_text("image\tcaption\tsplit\n" + "".join(rows))
    return tiny_plan(home, {"dataset": {"path": str(home / "data")}, "rows": ROWS, "seeds": [1, 2]})


def test_comparisons_are_the_differences_of_the_tables_rows(plan):
    baseline, method, *_ = read_csv(result(plan, "table2.csv"))
    (claim,) = read_csv(result(plan, "comparisons.csv"))
    assert [claim[key] for key in ("baseline", "method", "covers")] == [*ROWS[:2], "seeds and test images"]
    assert (claim["baseline_cider"], claim["method_cider"]) == (baseline["cider"], method["cider"])
    difference = float(method["cider"]) - float(baseline["cider"])
    assert float(claim["low"]) < float(claim["difference"]) == pytest.approx(difference, abs=0.011)
    assert float(baseline["cider_sd"]) > 0 and claim["published_difference"] == ""


def test_a_caption_stays_text_in_csv(plan):
    path = result(plan, "captions.csv")
    assert f",'{MARKUP}," in path.read_text() and list(read_csv(path)[0])[2:] == ROWS


@pytest.fixture(scope="module")
def address(plan):
    return result(plan, "report.html").as_uri()


@pytest.fixture
def page(visit, address):
    page = visit(address)
    yield page
    assert page.title() == "Image captioning on your photographs"  # The script in `MARKUP` would change it.


def test_the_first_screen_has_the_answer(plan, page):
    rows = dict(zip(ROWS, read_csv(result(plan, "table2.csv")), strict=True))
    best, (claim,) = (
        max(ROWS[:-1], key=lambda name: float(rows[name]["val_cider"])),
        read_csv(result(plan, "comparisons.csv")),
    )
    answer = page.locator("#answer")
    assert f"{TITLES[best]}. Its test CIDEr is {float(rows[best]['cider']):.1f}" in answer.inner_text()
    assert f"against {float(rows['nearest']['cider']):.1f} for Nearest neighbour: " in answer.inner_text()
    assert page.locator(".paper .verdict").inner_text() == claim["verdict"].capitalize()
    assert f"{abs(float(claim['difference'])):.1f}" in page.locator(".paper li").inner_text()
    summary = page.locator(".summary").bounding_box()
    assert summary["y"] + summary["height"] < 700
    assert page.locator("#scores mark").first.inner_text() in {
        cell for row in rows.values() for cell in row.values()
    }
    assert not re.search(
        "[0-9a-f]{12}|rouge_l|cider_low", page.locator("body").inner_text().replace("0000000000", "")
    )
    assert all(page.evaluate("[...document.images].map(image => image.naturalWidth > 0)"))
    assert "The topic classifier of Topic-guided LSTM, on validation" in page.locator("#topics").inner_text()
    assert "torch" in page.locator("#settings details").first.text_content()


def test_the_gallery_searches_and_orders_and_text_stays_text(plan, page):
    def names():
        return [image.get_attribute("alt") for image in page.locator("figure img").all()]

    assert page.locator(".references li").first.inner_text() == MARKUP
    test = read_split(add_dataset(plan), "test")
    page.select_option("#row", "nearest")
    copied = read_captions(add_captions(plan, plan.row("nearest"), 1))
    page.fill("#search", "Purple")
    expected = [image.file for image in test if "purple" in copied[image.id].lower()]
    assert names() == expected and 0 < len(expected) < len(test)
    page.fill("#search", "purp")
    assert names() == [] and "0 of 0" in page.locator("#count").inner_text()

    page.fill("#search", "")
    page.select_option("#other", "updown-xe")
    own, other = (
        np.array(read_record(add_scores(plan, plan.row(row), 1), "scores")["cider_per_image"])
        for row in ("nearest", "updown-xe")
    )
    for order, first in {
        "best": own.argmax(),
        "worst": own.argmin(),
        "ahead": (own - other).argmax(),
    }.items():
        page.select_option("#order", order)
        assert names()[0] == test[first].file


def test_the_hint_about_attention_shows_only_with_a_row_that_has_it(page):
    for row, shown in {"updown-xe": True, "nearest": False}.items():
        page.select_option("#row", row)
        assert page.get_by_text("Point at an underlined word").is_visible() == shown


def test_a_word_shows_its_attention_by_pointer_and_by_keyboard(plan, page):
    page.select_option("#row", "updown-xe")
    corners = (
        "c => [[9, 9], [90, 9], [9, 90], [90, 90]].map(p => c.getContext('2d').getImageData(...p, "
        "1, 1).data[3])"
    )
    canvas, run = page.locator("canvas").first, trained(plan, "updown-xe")
    features = FeatureStore(plan.runs[run].stage.features)[read_split(add_dataset(plan), "test")[0].key]
    weights = (
        Captioner.load(run / "model").explain(features, page.locator(".caption").first.inner_text()).attention
    )
    veils = 204 * (1 - weights / weights.amax(1, keepdim=True))
    assert canvas.evaluate(corners) == [0] * 4
    page.locator("#within").focus()
    for key in ("Tab", "ArrowRight"):
        page.keyboard.press(key)
    assert canvas.evaluate(corners) == pytest.approx(veils[1].tolist(), abs=8) and any(
        canvas.evaluate(corners)
    )
    page.locator(".word").first.hover()
    assert canvas.evaluate(corners) == pytest.approx(veils[0].tolist(), abs=8)
