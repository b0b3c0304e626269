"""How fast the review page starts, opens and saves with 200 pictures and with 20,000, in Chromium."""

import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from time import perf_counter

from PIL import Image
from playwright.sync_api import Browser, sync_playwright

from benchmarks.measure import spread
from benchmarks.scaling import ENGLISH
from topicap.cli.caption_sheet import Sheet
from topicap.inference.candidate import Candidate

SAVES = 5  # in each repeat
# The page times itself, so that the figures leave out Playwright's own round trips.
_UNTIL_FIRST_PICTURE = """
window.opened = new Promise((resolve) => document.addEventListener("load", (event) => {
  if (event.target.matches?.(".current img")) resolve(performance.now() / 1000);
}, true));
"""
_ACCEPT = """() => new Promise((resolve) => {
  const status = document.getElementById("saving"), start = performance.now();
  const observer = new MutationObserver(() => {
    if (status.textContent !== "Saved") return;
    observer.disconnect();
    resolve((performance.now() - start) / 1000);
  });
  observer.observe(status, { childList: true });
  document.activeElement.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter", bubbles: true }));
})"""


def _write_folder(folder: Path, count: int) -> None:
    """Write links to one picture of 640 × 480 pixels, and the sheet that `topicap caption` would write."""
    folder.mkdir()
    images = [folder / f"IMG_{number:05}.jpg" for number in range(count)]
    Image.effect_mandelbrot((640, 480), (-2, -1, 1, 1), 50).convert("RGB").save(images[0])
    for image in images[1:]:
        os.link(images[0], image)
    sheet, draw = Sheet(folder / "captions.csv"), random.Random(0)
    for image in images:
        sheet.journal.add(image, [Candidate(" ".join(draw.choices(ENGLISH, k=12)), 0.1, draw.random())])
    sheet.write(images, with_probability=False)


@contextmanager
def _serving(folder: Path) -> Iterator[str]:
    """Run `topicap review`, and yield its address."""
    command = [sys.executable, "-c", "from topicap.cli import main; main()", "review", str(folder)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield next(filter(None, (re.search(r"http://\S+", line) for line in process.stdout or ())))[0]
        finally:
            process.kill()


def _time_once(browser: Browser, folder: Path) -> dict[str, list[float]]:
    with browser.new_context() as context:
        page = context.new_page()
        page.add_init_script(_UNTIL_FIRST_PICTURE)
        start = perf_counter()
        with _serving(folder) as address:
            started = perf_counter() - start
            page.goto(address)
            opened = page.evaluate("window.opened")
            saves = []
            for _ in range(SAVES):
                page.wait_for_timeout(200)  # a person looks at the picture first
                saves.append(page.evaluate(_ACCEPT))
    return {"start the command": [started], "open the page": [opened], "save a change": saves}


def run(options: Namespace, sizes: Sequence[int] = (200, 20_000)) -> None:
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not path:
        raise SystemExit("This benchmark needs Chromium on the PATH.")
    times: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory() as temporary, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path)
        for size in sizes:
            _write_folder(Path(temporary, str(size)), size)
        for _ in range(options.repeats):  # the sizes take turns, so that a busy machine slows both
            for size in sizes:
                for name, seconds in _time_once(browser, Path(temporary, str(size))).items():
                    times[name][size] += seconds
    for name, by_size in times.items():
        figures = "; ".join(f"{size:,} pictures {spread(by_size[size])}" for size in sizes)
        print(f"{name}: {figures}; ratio {median(by_size[sizes[-1]]) / median(by_size[sizes[0]]):.2f}")
