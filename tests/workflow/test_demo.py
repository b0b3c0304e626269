"""The demo, with the settings of config/demo.yaml as they are shipped."""

import re

import pytest
from configs import DEMO, config, make, snakemake, trained

import topicap
from topicap.data.scenes import COLOURS, GROUNDS, SHAPES
from topicap.data.stored import read_split
from topicap.inference.captions_file import read_captions
from topicap.io.files import read_csv
from topicap.metrics.scoring import score_captions
from topicap.pipeline.registry import make_plan
from topicap.pipeline.results import PAPER_RESULTS
from topicap.pipeline.stages.captions import add_captions
from topicap.pipeline.stages.dataset import add_dataset
from topicap.settings.load import load_settings
from topicap.training.curve import CURVE


def facts(caption):
    """Return the objects and the grounds that a caption names."""
    objects = re.findall(rf"({'|'.join(COLOURS)}) ({'|'.join(SHAPES)})", caption)
    return sorted(objects), re.findall("|".join(GROUNDS), caption)


def share_right(captions, scenes):
    """Return the share of captions that name exactly their scene's colours, shapes and ground."""
    pairs = zip(captions, scenes, strict=True)
    return sum(facts(caption) == facts(scene.texts[0]) for caption, scene in pairs) / len(scenes)


def test_the_better_of_two_demo_models_gets_nine_test_scenes_in_ten_right(tmp_path, monkeypatch):
    """Train only Up-Down's two rows, in this process, so that every `make test` can afford it."""
    monkeypatch.chdir(tmp_path)
    plan = make_plan(load_settings(config(DEMO)))
    seed = plan.settings.seeds[0]

    def validation_cider(row):
        return max(float(epoch["val_cider"]) for epoch in read_csv(trained(plan, row) / CURVE))

    best = max(["updown-xe", "updown-scst"], key=validation_cider)
    captions = read_captions(make(plan, add_captions(plan, plan.row(best), seed)))
    scenes = read_split(add_dataset(plan), "test")
    assert share_right([captions[scene.id] for scene in scenes], scenes) >= 0.9


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    snakemake(folder, base=[DEMO])
    return folder


@pytest.mark.slow
def test_the_demos_best_model_gets_nine_test_scenes_in_ten_right(demo):
    (dataset,), (pictures,) = (demo / "work/dataset").iterdir(), (demo / "work/scenes").iterdir()
    scenes = read_split(dataset, "test")
    captions = topicap.load(demo / "results/models/best").caption(pictures / scene.file for scene in scenes)
    assert share_right(captions, scenes) >= 0.9


@pytest.mark.slow
def test_every_demo_model_learns_to_see(demo):
    """A caption depends on its own image alone, so moving each image on by one moves its caption with it."""
    (dataset,) = (demo / "work/dataset").iterdir()
    references = [image.texts for image in read_split(dataset, "test")]
    rows = read_csv(demo / "results/table2.csv")
    assert [f"{row['model']}-{row['training']}" for row in rows] == config(DEMO)["rows"]
    for row in rows:
        captions = list(read_captions(demo / row["run"]).values())
        shuffled = score_captions(captions[1:] + captions[:1], references, ["cider"]).values["cider"]
        assert 0 < shuffled <= float(row["cider"]) / 2, row


@pytest.mark.slow
def test_every_table_and_figure_of_both_papers_builds_and_each_run_trains_once(demo):
    before = set((demo / "work/captioner").iterdir())
    jobs = snakemake(demo, base=[DEMO], args=["--", "prior", "guided"]).jobs
    assert all((demo / "results" / name).stat().st_size for name in PAPER_RESULTS)
    # Table 2 adds the control's self-critical row, Table 3 12 subsets and 2 models, Table 4a 2 models,
    # Table 4b 4, and the guided figures 1.
    assert jobs.count("captioner") == len(set((demo / "work/captioner").iterdir()) - before) == 22
