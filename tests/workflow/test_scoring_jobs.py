"""SPICE through the real workflow, with stand-ins for Java and for CoreNLP's archive."""

import os

import pytest
from configs import snakemake
from loopback import zipped
from metrics.java_setups import fake_corenlp, fake_java

from topicap.io.files import read_csv
from topicap.metrics.spice import CORENLP_JARS

# This Java fails if another copy of it is scoring at the same time.
JAVA = """
import json, os, time
os.mkdir('running'); time.sleep(5); os.rmdir('running')
images = json.load(open(sys.argv[-3]))
print(json.dumps([{'image_id': image['image_id'], 'scores': {'All': {'f': 0.21437}}} for image in images]))
"""


@pytest.mark.slow
def test_spice_waits_for_verified_jars_and_its_jobs_take_turns(tmp_path, monkeypatch, server):
    path = os.environ["PATH"]
    fake_java(monkeypatch, tmp_path, JAVA)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{path}")
    server.files["corenlp.zip"] = zipped(dict.fromkeys(CORENLP_JARS, "not the real jar"))

    def run(*metrics):
        evaluation = {"metrics": metrics, "corenlp": f"{server.url}/corenlp.zip"}
        settings = {"rows": ["updown-xe"], "seeds": [1, 2], "evaluation": evaluation}
        return snakemake(tmp_path, settings, args=["--cores", "8", "--", "results/table2.csv"], check=False)

    without_spice = run("cider")
    assert without_spice.returncode == 0 and not server.asked

    refused = run("cider", "spice")
    assert refused.returncode and "with the SHA-256" in refused.stdout and "scores" not in refused.jobs

    (tmp_path / "work/corenlp").mkdir(exist_ok=True)
    fake_corenlp(tmp_path / "work/corenlp")
    done = run("cider", "spice")
    assert done.returncode == 0, done.stdout[-4000:]
    assert done.jobs == ["scores", "scores", "table2"]
    assert read_csv(tmp_path / "results/table2.csv")[0]["spice"] == "21.44"
