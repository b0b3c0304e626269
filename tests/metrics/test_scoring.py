import pytest
from metrics.java_setups import fake_corenlp, fake_java, needs_java, remove_java
from pycocoevalcap.meteor.meteor import Meteor

from topicap.io.errors import InputError
from topicap.metrics import java, meteor
from topicap.metrics.java import bundled, has_java
from topicap.metrics.scoring import BUILT_IN, COLUMNS, score_captions, unavailable
from topicap.metrics.settings import BUILT_IN_METRICS, COCO_METRICS
from topicap.metrics.words import stanford_tokenize

CANDIDATES = ["A dog runs fast.", "two cats sleep here"]
REFERENCES = [["a dog runs fast"], ["Two birds fly away!"]]

# Stems, synonyms, paraphrases, words that METEOR respells, and captions that could upset its protocol.
AWKWARD = [
    ("a puppy is running next to a sofa", ["a dog runs beside a couch", "a young dog"]),
    ("a lot of people in the u.s.", ["many people in the united states"]),
    ("", ["a black-and-white cat"]),
    ("a café ||| sign", ["", "the sign of a café"]),
]
AWKWARD_METEOR = 0.24025228774089033


def test_without_java(monkeypatch, tmp_path, capfd):
    remove_java(monkeypatch, tmp_path)
    scores = score_captions(CANDIDATES, REFERENCES)
    assert tuple(scores.values) == COLUMNS
    assert scores.values == pytest.approx(
        {
            "bleu1": 100 * 5 / 8,
            "bleu2": 100 * (5 / 8 / 2) ** (1 / 2),
            "bleu3": 100 * (5 / 8 / 4) ** (1 / 3),
            "bleu4": 100 * (5 / 8 / 8) ** (1 / 4),
            "meteor": None,
            "rouge_l": 62.5,
            "cider": 531.25,
            "spice": None,
        }
    )
    assert scores.cider_per_image == pytest.approx([1000, 62.5])
    assert scores.notes == [
        "Java-free tokenizer (no Java)",
        "METEOR needs Java (install a Java runtime)",
        "SPICE needs Java (install a Java runtime)",
    ]
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("candidates", "references", "note"),
    [(["a dog"], [["a dog"]], "single image"), (["a", "b"], [["."], ["?"]], "hold no words")],
)
def test_an_undefined_cider_is_empty(monkeypatch, tmp_path, candidates, references, note):
    remove_java(monkeypatch, tmp_path)
    scores = score_captions(candidates, references, ["cider"])
    assert set(scores.values.values()) == {None}
    assert note in scores.notes[-1]


def test_an_accent_matches_however_it_is_encoded():
    assert score_captions(["cafe\u0301"], [["caf\u00e9"]], ["rouge_l"]).values["rouge_l"] == 100


def test_a_stub_is_not_java(monkeypatch, tmp_path):
    (tmp_path / "java").write_text("#!/bin/sh\nexit 1\n")
    (tmp_path / "java").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert not has_java()
    assert list(unavailable(COCO_METRICS)) == ["meteor", "spice"]
    assert unavailable(["bleu", "cider"]) == {}


def test_an_unknown_metric_is_refused():
    with pytest.raises(InputError, match=r"no metric 'rouge'.*rouge_l"):
        score_captions(CANDIDATES, REFERENCES, ["rouge"])


def test_the_config_accepts_exactly_the_built_in_metrics():
    assert tuple(BUILT_IN) == BUILT_IN_METRICS


def test_a_lost_line_is_noticed(monkeypatch, tmp_path):
    fake_java(monkeypatch, tmp_path, "print('one')")
    with pytest.raises(java.JavaError, match="printed 1 lines for 2 lines"):
        java.transform([], "Program", lines=["one", "two"])


@pytest.mark.parametrize(
    ("program", "cause"),
    [
        (
            r"sys.exit('java.lang.OutOfMemoryError: heap\n\tat Main.main')",
            "Java exited with status 1, java.lang.OutOfMemoryError: heap",
        ),
        ("print(sys.stdin.read(), end='')", "Java printed no score"),
    ],
)
def test_a_failed_jar_leaves_the_other_metrics(monkeypatch, tmp_path, program, cause):
    fake_java(monkeypatch, tmp_path, program)
    monkeypatch.setattr("topicap.metrics.meteor._paraphrases", lambda words: [])
    scores = score_captions(["a b", "c d"], [["a b"], ["c d"]], corenlp=fake_corenlp(tmp_path))
    assert [scores.values[name] for name in ("meteor", "spice", "rouge_l")] == [None, None, 100]
    assert scores.notes == [f"METEOR failed ({cause})", f"SPICE failed ({cause})"]


@needs_java
def test_meteor_in_a_hostile_locale_writes_nothing_into_the_install(monkeypatch):
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-Duser.language=de -Duser.country=DE -Dfile.encoding=US-ASCII")
    monkeypatch.setenv("LC_ALL", "C")
    folders = [bundled("tokenizer"), bundled("meteor"), bundled("meteor/data")]
    before = [folder.stat().st_mtime_ns for folder in folders]
    assert stanford_tokenize(["Café."]) == ["café"]
    result = meteor.Meteor().evaluate(*zip(*AWKWARD, strict=True))
    assert result.columns["meteor"] == pytest.approx(AWKWARD_METEOR, abs=1e-12)
    assert [folder.stat().st_mtime_ns for folder in folders] == before


@needs_java
@pytest.mark.slow
def test_the_expected_meteor_is_pycocoevalcaps():
    score, _ = Meteor().compute_score(
        {i: truths for i, (_, truths) in enumerate(AWKWARD)},
        {i: [guess] for i, (guess, _) in enumerate(AWKWARD)},
    )
    assert score == pytest.approx(AWKWARD_METEOR, abs=1e-12)


def test_text_without_spaces_is_scored_by_its_words_however_it_was_spaced():
    references = [["小狗在草地上奔跑。"], ["两个孩子在海边玩耍。"], ["男人骑自行车。"]]
    written = ["小狗在草地上", "两个孩子在海边", "男人骑自行车"]
    scores = score_captions(written, references, ["bleu", "cider"])
    assert scores.values["bleu2"] > 70 and "ICU" in scores.notes[-1]
    assert score_captions([" ".join(text) for text in written], references, ["bleu", "cider"]) == scores


def test_turkish_capitals_match_their_small_letters():
    scores = score_captions(["iki \u0131rmak"], [["İki Irmak"]], ["rouge_l"])
    assert scores.values["rouge_l"] == pytest.approx(100) and "lower-cased as Turkish" in scores.notes
