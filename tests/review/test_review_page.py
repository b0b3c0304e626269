"""The review page in Chromium, served by the real command."""

import re
import shutil
import subprocess
import sys

import pytest
from playwright.sync_api import expect, sync_playwright
from review.review_folders import drafted_folder, edit_text, for_training, pictures

MARKUP = "<img src=x onerror=\"document.title='broken'\"></textarea><script>document.title='broken'</script>"


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not path:
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


class Review:
    """Starts `topicap review` and opens tabs. A tab must load nothing from elsewhere, and raise no error."""

    def __init__(self, context):
        self.context, self.process, self.port = context, None, "0"
        self.asked, self.errors = [], []

    def start(self, folder):
        code = "import sys; from topicap.cli import main; sys.exit(main())"
        command = [sys.executable, "-c", code, "review", folder, "--port", self.port]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        found = next(filter(None, (re.search(r"http://127.0.0.1:(\d+)/", x) for x in self.process.stdout)))
        self.address, self.port = found[0], found[1]

    def kill(self):
        self.process.kill()
        self.process.communicate()

    def tab(self):
        page = self.context.new_page()
        page.on("request", lambda request: self.asked.append(request.url))
        page.on("pageerror", lambda error: self.errors.append(error))
        page.goto(self.address)
        expect(page.locator("article.current")).to_be_focused()
        return page


@pytest.fixture
def review(browser):
    with browser.new_context(viewport={"width": 390, "height": 700}) as context:
        review = Review(context)
        yield review
    review.kill()
    assert not review.errors and all(url.startswith(review.address) for url in review.asked)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def retype(page, text):
    press(page, "e", "ControlOrMeta+a")
    page.keyboard.insert_text(text)
    press(page, "Enter")


def saved(page, left):
    expect(page.locator("#saving")).to_have_text("Saved")
    expect(page.locator("#left")).to_have_text(left)


def test_reviewing_by_keyboard(review, tmp_path):
    review.start(drafted_folder(tmp_path, count=2))
    page = review.tab()
    expect(page.locator(".name")).to_have_text(["c.jpg", "b.jpg", "d.jpg", "a.jpg"])
    expect(page.locator(".current .flaw")).to_have_text("Cut off")
    expect(page.locator(".current img")).to_have_js_property("naturalWidth", 128)
    assert page.evaluate("document.documentElement.scrollWidth") == 390

    retype(page, "a tired dog, 狗")
    press(page, "2", "s", "Enter")  # choose for b, skip d, accept a
    saved(page, "1 of 4 left")
    reviewed = {"b.jpg": ["a kite above a hill"], "c.jpg": ["a tired dog, 狗"]}
    assert for_training(tmp_path) == reviewed | {"a.jpg": ["a red ball on grass"]}

    press(page, "u")
    saved(page, "2 of 4 left")
    press(page, "ArrowUp", "e", "x", "Escape")
    expect(page.locator(".current .text")).to_have_text("a blue boat on a lake")
    assert for_training(tmp_path) == reviewed

    press(page, "/", *"boat")
    expect(page.locator("mark")).to_have_text(["boat"])
    expect(page.locator("#replace")).to_have_text("Replace in 1 caption")
    press(page, "Enter")
    expect(page.locator("article")).to_be_focused()
    press(page, "r", *"ship", "Enter")
    expect(page.locator(".text")).to_have_text(["a blue ship on a lake", "a red ball on grass"])
    assert for_training(tmp_path) == reviewed
    press(page, "u")
    expect(page.locator(".text").first).to_have_text("a blue boat on a lake")


def test_a_kill_loses_nothing_that_was_saved_or_typed(review, tmp_path):
    review.start(drafted_folder(tmp_path))
    page = review.tab()
    retype(page, "before the kill")
    saved(page, "3 of 4 left")
    review.kill()
    assert for_training(tmp_path) == {"c.jpg": ["before the kill"]}

    retype(page, "after the kill")
    expect(page.locator(".current .problem")).to_contain_text("is not running")
    expect(page.locator("#saving")).to_have_text("Not saved")
    review.start(tmp_path)
    press(page, "Enter")
    saved(page, "2 of 4 left")
    assert for_training(tmp_path) == {"b.jpg": ["after the kill"], "c.jpg": ["before the kill"]}

    page.reload()
    expect(page.locator(".name")).to_have_text(["d.jpg", "a.jpg"])
    press(page, "u", "u")
    saved(page, "4 of 4 left")
    assert for_training(tmp_path) == {}


def test_two_tabs_never_overwrite_each_other(review, tmp_path):
    review.start(drafted_folder(tmp_path))
    first, second = review.tab(), review.tab()
    press(second, "e", "ControlOrMeta+a", *"a second dog")
    retype(first, "a first dog")
    saved(first, "3 of 4 left")

    press(second, "Enter")
    expect(second.locator(".current .problem")).to_contain_text("It now reads: a first dog")
    press(second, "Enter")
    expect(second.locator(".current textarea")).to_have_value("a second dog")
    press(second, "Escape", "j", "j", "Enter")
    saved(second, "2 of 4 left")
    press(first, "Enter")
    saved(first, "1 of 4 left")
    assert for_training(tmp_path) == {
        "b.jpg": ["a red kite in the sky"],
        "c.jpg": ["a first dog"],
        "d.jpg": ["a blue boat on a lake"],
    }


def test_html_in_a_caption_or_a_name_stays_text(review, tmp_path):
    drafted_folder(tmp_path)
    pictures(tmp_path, ["<b>&amp;#?.jpg"])
    edit_text(tmp_path / "captions.csv", "a blue boat on a lake", "<b>bold</b> &amp; <i>x")
    review.start(tmp_path)
    page = review.tab()
    retype(page, MARKUP)
    saved(page, "3 of 5 left")
    page.select_option("#show", "all")
    page.fill("#search", "<")
    expect(page.locator(".text")).to_have_text([MARKUP, "<b>bold</b> &amp; <i>x", ""])
    expect(page.locator(".candidates bdi").first).to_have_text(MARKUP)
    expect(page.locator(".name").last).to_have_text("./<b>&amp;#?.jpg")
    page.locator("article").last.scroll_into_view_if_needed()
    expect(page.locator("article img").last).to_have_js_property("naturalWidth", 128)
    assert page.title() == "Review captions.csv" and page.locator("main :is(b, i, script)").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_captions_are_typed_one_after_another_in_a_folder_that_has_none(review, tmp_path):
    names = [f"{number:02}.png" for number in range(22)]
    review.start(pictures(tmp_path, names))
    page = review.tab()
    press(page, "Enter")
    for name in names:
        expect(page.locator(".current.editing .name")).to_have_text(name)
        page.keyboard.insert_text(f"picture {name} here")
        press(page, "Enter")
    saved(page, "0 of 22 left")
    assert for_training(tmp_path) == {name: [f"picture {name} here"] for name in names}


def test_typing_goes_on_when_the_next_captions_arrive_late(review, tmp_path):
    names = [f"{number:02}.png" for number in range(22)]
    review.start(pictures(tmp_path, names))
    page, held = review.tab(), []
    expect(page.locator(".current .name")).to_have_text(names[0])
    page.route("**/list", lambda route: held.append(route), times=1)
    press(page, "Enter")
    for name in names[:20]:  # the server sends 20 at a time
        expect(page.locator(".current.editing .name")).to_have_text(name)
        page.keyboard.insert_text(f"picture {name} here")
        press(page, "Enter")
    while not held:
        page.wait_for_timeout(20)
    held[0].continue_()
    expect(page.locator(".current.editing .name")).to_have_text(names[20])
