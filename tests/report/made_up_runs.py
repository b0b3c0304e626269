"""A small project whose runs are made up, so that its report is quick to write and known in advance."""

import json
import random
from dataclasses import asdict

import numpy as np
import pyarrow as pa
from configs import DEMO, config, make

from topicap.data.scenes import draw_scene
from topicap.data.stored import read_split
from topicap.inference.captions_file import write_captions
from topicap.io.files import RECORD_FORMAT, write_csv, write_json, write_record
from topicap.io.parquet import write_parquet
from topicap.metrics.scoring import Scores
from topicap.pipeline.cache import FINISHED
from topicap.pipeline.registry import make_plan
from topicap.pipeline.results import add_result
from topicap.pipeline.stages.attention import add_attention
from topicap.pipeline.stages.captioner import add_captioner
from topicap.pipeline.stages.captions import add_captions
from topicap.pipeline.stages.dataset import add_dataset
from topicap.pipeline.stages.scores import add_scores
from topicap.settings.load import load_settings
from topicap.text.words import segment
from topicap.topics.stored import write_words

IMAGES = 12  # in the test split
BEST_EPOCHS = {1: 3, 2: 2, 3: 1}  # by seed, out of four epochs


class Project:
    """`scores` gives each row's mean CIDEr, on validation and on test.

    The i-th test image has the true caption `references[i]`, and every row writes `captions[i]`, unless
    `own_captions` has a list for that row. The lists repeat. `curves` replaces a row's usual curve.
    """

    def __init__(self, folder, scores, references, captions, *layers, own_captions=None, curves=None):
        _write_dataset(folder / "data", references)
        places = {"work_dir": str(folder / "work"), "results_dir": str(folder / "results")}
        own = {"dataset": {"path": str(folder / "data"), "near_copies": False}, "rows": list(scores)}
        self.plan = plan = make_plan(load_settings(config(DEMO, places, own, *layers)), errors=[])
        self.images = read_split(make(plan, add_dataset(plan)), "test")
        self.per_image = {}  # each row's CIDEr with the first seed
        report = add_result(plan, "report.html")
        for run in plan.runs.values():
            if run.stage.rule != "dataset":
                _make_up_shared_run(run)
        for name, mean in scores.items():
            texts = (own_captions or {}).get(name, captions)
            self._make_up_row(plan.row(name), mean, texts, (curves or {}).get(name))
        report.writer(report.path)
        self.address = report.path.as_uri()

    def _make_up_row(self, row, mean, texts, own_curve):
        plan, rng = self.plan, np.random.default_rng(list(row.name.encode()))
        written = {image.id: texts[number % len(texts)] for number, image in enumerate(self.images)}
        if not row.recipe.xe.epochs or row.members:
            own_curve = [{"epoch": 0, "val_cider": mean}]
        noise = rng.normal(0, 6, IMAGES)
        for seed in plan.settings.seeds:
            curve = own_curve or [
                {"epoch": n, "loss": 4 / n, "val_cider": mean - 8 * abs(n - BEST_EPOCHS[seed])}
                for n in range(1, 5)
            ]
            columns = dict.fromkeys(column for epoch in curve for column in epoch)
            write_csv(add_captioner(plan, row, seed) / "curve.csv", curve, list(columns))
            write_captions(add_captions(plan, row, seed), written)
            write_record(add_captions(plan, row, seed), "summary", unreadable_images=0)
            seeds_own = noise + rng.normal(0, 1, IMAGES)
            cider = (mean + seeds_own - seeds_own.mean()).tolist()
            self.per_image.setdefault(row.name, cider)
            values = {"cider": mean, "bleu1": mean / 1.3, "bleu4": mean / 3, "rouge_l": mean / 2}
            per_image = {"cider": cider, "rouge_l": [score / 2 for score in cider]}
            write_record(add_scores(plan, row, seed), "scores", **asdict(Scores(values, per_image, cider)))
        _write_attention(add_attention(plan, row, plan.settings.seeds[0]), written)


def _write_dataset(folder, references):
    folder.mkdir(parents=True)
    lines = []
    for split, count in {"test": IMAGES, "train": 4, "val": 2}.items():
        for number in range(count):
            file = f"{split}-{number:02d}.jpg"
            draw_scene(random.Random(file)).picture.save(folder / file)
            lines.append({"image": file, "caption": references[number % len(references)], "split": split})
    write_csv(folder / "captions.csv", lines)


def _make_up_shared_run(run):
    """Write what the report reads from a run that is not one row's own."""
    write_json(run.folder / FINISHED, {"seconds": 1.0, "versions": {"torch": "2.0"}})
    if run.stage.rule in ("caption_topics", "image_topics"):
        write_words(run.folder, ["ball", "ring", "bar"], np.eye(3))
    elif run.stage.rule == "classifier":
        write_record(run.folder, "scores", scores={"classifier": {"precision": 60.0, "recall": 50.0}})
    elif run.stage.rule == "retrieval":
        write_record(run.folder, "scores", pools=[{"images": 2, "recall1": 50.0}])
    elif run.stage.rule == "sweep":
        trials = [
            {"diverged": "", "val_cider": [40.0 + number], "best_epoch": [3], "epochs": [4]}
            for number in range(len(run.stage.trials))
        ]
        write_record(run.folder, "trials", trials=trials, winner=len(trials) - 1)


def _write_attention(run, captions):
    """Write maps in which the n-th word looks only at the n-th cell of a 2 × 2 grid, and then round again."""
    records = []
    for image, text in captions.items():
        words = segment(text.removesuffix("…")).split()
        weights = np.eye(4)[np.arange(len(words)) % 4].flatten().tolist()
        records.append({"id": image, "words": words, "weights": weights, "boxes": None})
    origin = json.dumps({"grid": 2, "preprocessing": {"crop_share": None}})
    write_parquet(run / "attention.parquet", [pa.Table.from_pylist(records)], RECORD_FORMAT, origin=origin)
