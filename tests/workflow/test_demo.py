import csv
import json

import pytest
from configs import DEMO, config, snakemake

from topicap.data.stored import read_split
from topicap.metrics.scoring import score_captions


@pytest.mark.slow
def test_every_demo_model_really_sees(tmp_path):
    """A caption depends on its own image alone, so moving each image on by one moves its caption with it."""
    snakemake(tmp_path, base=[DEMO])
    (dataset,) = (tmp_path / "work/dataset").iterdir()
    references = [image.texts for image in read_split(dataset, "test")]
    rows = list(csv.DictReader((tmp_path / "results/table2.csv").read_text().splitlines()))
    assert [f"{row['model']}-{row['training']}" for row in rows] == config(DEMO)["rows"]
    for row in rows:
        captions = [
            result["caption"]
            for result in json.loads((tmp_path / row["run"] / "test_captions.json").read_text())
        ]
        shuffled = score_captions(captions[1:] + captions[:1], references, ["cider"]).values["cider"]
        assert 0 < shuffled <= float(row["cider"]) / 2, row
