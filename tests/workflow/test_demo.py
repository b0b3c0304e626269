"""The demo, through the real workflow."""

import json

import pytest
from configs import DEMO, config, snakemake

from topicap.data.stored import read_split
from topicap.io.files import read_csv
from topicap.metrics.scoring import score_captions
from topicap.pipeline.results import PAPER_RESULTS

pytestmark = pytest.mark.slow

# After the demo's own few steps, Up-Down has only begun to use the image. How far it has come depends on
# the CPU's rounding.
THREE_TIMES_THE_STEPS = {
    "recipes": {name: {"xe": {"epochs": 12, "batch_images": 10}} for name in ["updown", "aoanet", "guided"]}
}


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    snakemake(folder, base=[DEMO])
    return folder


def test_every_demo_model_learns_to_see(demo):
    """A caption depends on its own image alone, so moving each image on by one moves its caption with it."""
    snakemake(demo, THREE_TIMES_THE_STEPS, base=[DEMO])
    (dataset,) = (demo / "work/dataset").iterdir()
    references = [image.texts for image in read_split(dataset, "test")]
    rows = read_csv(demo / "results/table2.csv")
    assert [f"{row['model']}-{row['training']}" for row in rows] == config(DEMO)["rows"]
    for row in rows:
        results = json.loads((demo / row["run"] / "test_captions.json").read_text())
        captions = [result["caption"] for result in results]
        shuffled = score_captions(captions[1:] + captions[:1], references, ["cider"]).values["cider"]
        assert 0 < shuffled <= float(row["cider"]) / 2, row


def test_every_table_and_figure_of_both_papers_builds_and_each_run_trains_once(demo):
    before = set((demo / "work/captioner").iterdir())
    jobs = snakemake(demo, base=[DEMO], args=["--", "prior", "guided"]).jobs
    assert all((demo / "results" / name).stat().st_size for name in PAPER_RESULTS)
    # Table 3 adds 12 subsets and 2 models, Table 4a 2 models, Table 4b 4, and the guided figures 1.
    assert jobs.count("captioner") == len(set((demo / "work/captioner").iterdir()) - before) == 21
