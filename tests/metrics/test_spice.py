import json
import os
import shutil
import subprocess
import sys
from hashlib import sha256
from pathlib import Path

import pytest
from loopback import zipped
from metrics.java_setups import fake_corenlp, fake_java, needs_java
from pairs import read_pairs

from topicap.io.errors import InputError
from topicap.metrics import spice
from topicap.metrics.java import bundled
from topicap.metrics.scoring import score_captions, unavailable
from topicap.metrics.spice import CORENLP_JARS, download_corenlp, find_corenlp

# What pycocoevalcap 1.2's own `Spice` gives on Java 8 for the first 500 Up-Down captions, times 100.
PYCOCOEVALCAP_SPICE = 19.59286475370454


@pytest.fixture
def small_jars(monkeypatch):
    """Make the download expect jars that hold only their own names."""
    for jar in CORENLP_JARS:
        monkeypatch.setitem(CORENLP_JARS, jar, sha256(jar.encode()).hexdigest())
    return {f"corenlp/{jar}": jar for jar in CORENLP_JARS}


@pytest.fixture
def corenlp():
    folder = find_corenlp(Path(os.environ.get("CORENLP", "work/corenlp")).resolve())
    if not folder:
        pytest.skip("needs CoreNLP's jars in work/corenlp, or in the folder that $CORENLP names")
    return folder


def test_only_the_jars_are_unpacked_and_only_once(server, tmp_path, small_jars):
    server.files["whole"] = zipped(small_jars | {"corenlp/README.txt": "hello"})
    folder = tmp_path / "corenlp"
    download_corenlp(folder, f"{server.url}/whole")
    download_corenlp(folder, f"{server.url}/absent")
    written = {path: path.read_text() for path in tmp_path.rglob("*") if path.is_file()}
    assert written == {folder / jar: jar for jar in CORENLP_JARS}


@pytest.mark.parametrize("models", [{}, {"stanford-corenlp-3.6.0-models.jar": "another version"}])
def test_a_missing_or_different_jar_is_refused(server, tmp_path, small_jars, models):
    server.files["wrong"] = zipped(dict([next(iter(small_jars.items()))]) | models)
    with pytest.raises(InputError, match=r"should hold .*-models\.jar with the SHA-256"):
        download_corenlp(tmp_path / "corenlp", f"{server.url}/wrong")
    assert not (tmp_path / "corenlp").exists()


def test_batches_and_long_captions_keep_each_score_with_its_image(monkeypatch, tmp_path):
    program = (
        "import json\n"
        "images = json.load(open(sys.argv[-3]))\n"
        "assert len(images) <= 2 and sys.argv[-2:] == ['-threads', '3']\n"
        "found = [(i['image_id'], len(i['test'].split()) / 1000) for i in reversed(images)]\n"
        "print(json.dumps([{'image_id': n, 'scores': {'All': {'f': f}}} for n, f in found]))"
    )
    fake_java(monkeypatch, tmp_path, program)
    monkeypatch.setattr(spice, "BATCH_WORDS", 4)
    captions = ["a", "a b", " ".join(["word"] * 170)]
    scores = score_captions(captions, [["c"]] * 3, ["spice"], fake_corenlp(tmp_path), threads=3)
    assert scores.per_image["spice"] == pytest.approx([0.1, 0.2, 17.2])  # two periods were added
    assert scores.notes == ["captions that SPICE parsed in pieces of 80 words: 1"]


@needs_java
@pytest.mark.slow
def test_the_real_spice_starts_and_misses_only_corenlp(tmp_path):
    if not unavailable(["spice"]):
        pytest.skip("CoreNLP is installed inside pycocoevalcap")
    assert "snakemake --cores 1 corenlp" in unavailable(["spice"], tmp_path)["spice"]
    (note,) = score_captions(["a dog"], [["a cat"]], ["spice"], fake_corenlp(tmp_path)).notes
    assert "ClassNotFoundException: edu.stanford.nlp" in note


@needs_java
@pytest.mark.slow
def test_empty_foreign_and_very_long_captions_are_scored(corenlp):
    captions = ["A red car.", "", "Ένα café", "a red car " * 100]
    scores = score_captions(captions, [["a red car"]] * 4, ["spice"], corenlp)
    *short, long = scores.per_image["spice"]
    assert short == [100, 0, 0] and long > 0


@needs_java
@pytest.mark.slow
def test_spice_equals_pycocoevalcaps(corenlp, real_data):
    folder = real_data / "karpathy"
    captions, references = read_pairs(folder / "test_captions_updown.json", folder / "test_references.json")
    scores = score_captions(captions[:500], references[:500], ["spice"], corenlp, threads=2)
    assert scores.values["spice"] == pytest.approx(PYCOCOEVALCAP_SPICE, abs=1e-9)


@pytest.mark.slow
def test_the_expected_spice_is_pycocoevalcaps(corenlp, real_data, tmp_path):
    """pycocoevalcap writes into its own folder, so a copy of it is run."""
    old_java = os.environ.get("JAVA8_HOME")
    if not old_java:
        pytest.skip("pycocoevalcap's own SPICE needs Java 8, in the folder that $JAVA8_HOME names")
    shutil.copytree(bundled(""), tmp_path / "pycocoevalcap", ignore=shutil.ignore_patterns(*CORENLP_JARS))
    for jar in CORENLP_JARS:
        (tmp_path / "pycocoevalcap/spice/lib" / jar).symlink_to(corenlp / jar)
    folder = real_data / "karpathy"
    captions, references = read_pairs(folder / "test_captions_updown.json", folder / "test_references.json")
    (tmp_path / "input.json").write_text(json.dumps([references[:500], [[text] for text in captions[:500]]]))
    program = (
        "import json\n"
        "from pycocoevalcap.spice.spice import Spice\n"
        "from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer\n"
        "sides = json.load(open('input.json'))\n"
        "sides = [{i: [{'caption': t} for t in texts] for i, texts in enumerate(side)} for side in sides]\n"
        "print(Spice().compute_score(*map(PTBTokenizer().tokenize, sides))[0])"
    )
    environment = os.environ | {"PATH": f"{old_java}/bin"}
    output = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, env=environment)
    assert 100 * float(output.split()[-1]) == pytest.approx(PYCOCOEVALCAP_SPICE, abs=1e-9)
