"""Folders of pictures with drafts, and a client that does what the review page does."""

import re

from data.dataset_folders import captions_of, drawing

from topicap.cli.caption_sheet import Sheet
from topicap.data.read import read_dataset
from topicap.data.source import Reading
from topicap.inference.candidate import Candidate
from topicap.review.opening import open_captions
from topicap.review.server import create_app
from topicap.review.session import Session

DRAFTS = {
    "a.jpg": [Candidate("a red ball on grass", 0.5, 0.9), Candidate("a ball on a lawn", 0.2, 0.8)],
    "b.jpg": [Candidate("a red kite in the sky", 0.5, 0.4), Candidate("a kite above a hill", 0.2, 0.3)],
    "c.jpg": [Candidate("a tired dog and…", 0.5, 0.5, "cut")],
    "d.jpg": [Candidate("a blue boat on a lake", 0.5, 0.6)],
}


def pictures(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        drawing(name).save(folder / name)
    return folder


def draft(sheet, folder, drafts=DRAFTS, model="first", count=1, **fill):
    """Do what `topicap caption --output` does, and return the names of the images that it captions."""
    output = Sheet(sheet, **fill)
    output.open_journal(model)
    images = output.needing_drafts([folder / name for name in drafts])
    for image in images:
        output.journal.add(image, drafts[image.relative_to(folder).as_posix()][:count])
    output.write(images, count > 1)
    return [image.name for image in images]


def drafted_folder(folder, count=1):
    draft(folder / "captions.csv", pictures(folder, DRAFTS), count=count)
    return folder


def for_training(path, **options):
    return captions_of(read_dataset(path, open_images=False, **options))


def edit_text(path, old, new):
    assert old.encode() in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old.encode(), new.encode()))


class Tab:
    def __init__(self, path, **reading):
        self.client = create_app(Session(open_captions(path, Reading(**reading)))).test_client()
        self.base = "/" + re.search(r'data-sheet="(\w+)"', self.client.get("/").text)[1]

    def post(self, path, **body):
        usual = {"search": "", "match_case": False, "whole_words": False, "show": "all", "start": 0}
        return self.client.post(f"{self.base}/{path}", json=usual | body).json

    def captions(self, **filters):
        return self.post("list", **filters)["captions"]

    def caption(self, name):
        return next(caption for caption in self.captions() if caption["name"] == name)

    def accept(self, caption, text=None):
        caption = self.caption(caption) if isinstance(caption, str) else caption
        return self.post("accept", key=caption["key"], state=caption["state"], text=text)

    def picture(self, key):
        return self.client.get(f"{self.base}/picture", query_string={"key": key})
