"""The report and the comparisons, from a sheet whose captions would be markup if they were not escaped."""

import shutil

import pytest
from configs import result, tiny_plan
from playwright.sync_api import sync_playwright

from topicap.data.read import read_dataset
from topicap.data.scenes import write_scenes
from topicap.io.files import read_csv

MARKUP = "=1+1 </dd><script>document.title='broken'</script> & <b>"
ROWS = ["updown-xe", "updown-clta-sae-xe", "updown-scst", "topic-xe"]


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    home = tmp_path_factory.mktemp("page")
    write_scenes(home / "data", {"train": 40, "val": 6, "test": 8}, seed=0)
    images = read_dataset(home / "data").images
    rows = [f"{i.file}\t{MARKUP}\t{i.split}\n" for i in images if i.split == "test"]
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


def test_the_page_in_a_browser(plan):
    if not (
        browser := next(
            filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
        )
    ):
        pytest.skip("needs Chromium on the PATH")
    address, asked, faults = result(plan, "report.html").as_uri(), [], []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=browser).new_context(offline=True).new_page()
        page.on("request", lambda request: asked.append(request.url))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: faults.append(message.text))
        page.goto(address)
        assert (asked, faults, page.title()) == ([address], [], "topicap: own")
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 10
        assert page.locator(".photo dd").first.inner_text() == MARKUP
        assert page.locator("#scores tbody tr").count() == 4 and page.locator("#topics details").count() == 2
        assert "torch" in page.locator("#settings details").first.text_content()

        shading = "canvas => new Set(canvas.getContext('2d').getImageData(0, 0, 96, 96).data).size"
        canvas = page.locator("canvas").first
        assert canvas.evaluate(shading) == 1
        page.locator(".word").nth(2).hover()
        assert canvas.evaluate(shading) > 1
        page.set_viewport_size({"width": 380, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= 380
