import argparse
import json
import math
from pathlib import Path

import pytest
from metrics.java_setups import remove_java
from pairs import read_pairs

from topicap.cli import compare, score
from topicap.io.errors import InputError
from topicap.metrics.scoring import COLUMNS

DOG, BIRDS = "a dog runs fast", "two birds fly away"
FILES = ["COCO_val2014_000000000000.jpg", "COCO_val2014_000000000042.jpg"]
MAPPING = {FILES[0]: [DOG], FILES[1]: [BIRDS], "other.png": ["a boat"]}
ANNOTATIONS = [{"image_id": 42, "caption": BIRDS}, {"image_id": 0, "caption": DOG}]
LAYOUTS = {
    "by name": MAPPING,
    "by id": {"0": [DOG], "42": [BIRDS]},
    "coco 2017 names": {"000000000000.jpg": [DOG], "val2017/000000000042.jpg": [BIRDS]},
    "one caption each": {"0": DOG, "42": BIRDS},
    "pycocoevalcap's": {str(each["image_id"]): [each] for each in ANNOTATIONS},
    "lavis": [{"image": name, "caption": texts} for name, texts in MAPPING.items()],
    "records": ANNOTATIONS,
    "annotations alone": {"annotations": ANNOTATIONS},
    "coco": {
        "images": [{"id": 0, "file_name": FILES[0]}, {"id": 42, "file_name": FILES[1]}],
        "annotations": ANNOTATIONS,
    },
    "karpathy": {
        "images": [
            {"filename": FILES[0], "cocoid": 0, "imgid": 42, "sentences": [{"raw": DOG}]},
            {"filename": FILES[1], "cocoid": 42, "imgid": 0, "sentences": [{"raw": BIRDS}]},
        ]
    },
}
FLICKR = {
    "images": [
        {"filename": "1.jpg", "imgid": 0, "sentences": [{"raw": DOG}]},
        {"filename": "77.jpg", "imgid": 1, "sentences": [{"raw": BIRDS}]},
    ]
}


def results(*names):
    return [{"image_id": name, "caption": DOG} for name in names]


@pytest.fixture
def write(tmp_path):
    def write(results, references):
        paths = tmp_path / "results.json", tmp_path / "references.json"
        for path, content in zip(paths, (results, references), strict=True):
            path.write_text(json.dumps(content))
        return paths

    return write


@pytest.fixture
def run(monkeypatch, tmp_path, capsys):
    def run(*arguments, command=score):
        parser = argparse.ArgumentParser()
        command.add_arguments(parser)
        assert command.run(parser.parse_args(map(str, arguments))) == 0
        return capsys.readouterr()

    remove_java(monkeypatch, tmp_path)
    return run


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("names", [(42, 0), ("42", 0.0), (FILES[1], f"val2014/{FILES[0]}")])
def test_images_are_paired(write, layout, names):
    assert read_pairs(*write(results(*names), LAYOUTS[layout])) == ([DOG, DOG], [[BIRDS], [DOG]])


@pytest.mark.parametrize(
    "given",
    [
        {"42": "birds", "0": "dog"},
        {"42": ["birds"], "0": ["dog"]},
        [
            {"image_id": n, "caption": t, "confidence": "1e-05", "split": "val", "url": "https://a.example/b"}
            for n, t in [(42, "birds"), (0, "dog")]
        ],
        {"42": [{"caption": "birds"}], "0": [{"caption": "dog"}]},
        [{"image": FILES[1], "prediction": "birds"}, {"image": FILES[0], "prediction": "dog"}],
    ],
)
def test_results_in_other_shapes(write, given):
    assert read_pairs(*write(given, MAPPING)) == (["birds", "dog"], [[BIRDS], [DOG]])


def test_one_word_references_stay_apart(write):
    assert read_pairs(*write(results(0), {"0": ["dog", "puppy", "pet"]}))[1] == [["dog", "puppy", "pet"]]


def test_images_of_one_name_are_told_apart_by_their_folders(write):
    references = {"may/1.jpg": [DOG], "june/1.jpg": [BIRDS], "june/2.jpg": ["a boat"]}
    given = results("all/june/1.jpg", "2.jpg", "/home/all/may/1.jpg")
    assert read_pairs(*write(given, references))[1] == [[BIRDS], ["a boat"], [DOG]]


def test_ids_come_before_numbers_in_file_names(write):
    assert read_pairs(*write(results(0, 1), FLICKR))[1] == [[DOG], [BIRDS]]
    assert read_pairs(*write([{"file_name": "1.jpg", "caption": ""}], FLICKR)) == ([""], [[DOG]])


@pytest.mark.parametrize(
    ("given", "references", "message"),
    [
        (results(0, 42, 0), MAPPING, "results.json has more than one caption for image 0"),
        (results(42, FILES[1]), MAPPING, "results.json has more than one caption for image 42"),
        (results(0, 7), MAPPING, "references.json has no captions for 1 of the 2 images .*: 7"),
        (results(0), {"0": [" "]}, "no captions for 1 of the 1"),
        (results(1), {"a/1.jpg": [DOG], "b/1.jpg": [DOG]}, "several images that match 1"),
        (results(1, 77), FLICKR, "several images that match 1"),
        ({"0": [DOG, BIRDS]}, results(0), "results.json has more than one caption for image 0.*swapped"),
        (LAYOUTS["coco"], results(0), "swapped"),
        ([], MAPPING, "results.json holds no captions"),
        ([DOG], MAPPING, "results.json, entry 1: expected an object"),
        ([{"image_id": 0, "caption": 7}], MAPPING, "entry 1: a caption should be text, not 7"),
        (results(0, 1.5), MAPPING, "entry 2: an image should be a name or a whole number, not 1.5"),
        (results(True), MAPPING, "not True"),
        (results(0), {}, "references.json holds no captions"),
        (results(0), {"annotations": [{"image_id": 0, "bbox": []}]}, "(?s)no column holds sentences.*bbox"),
    ],
)
def test_bad_files_are_named(write, given, references, message):
    with pytest.raises(InputError, match=message):
        read_pairs(*write(given, references))


def test_json(write, run):
    out, err = run(*write(results(0, 42), MAPPING), "--json")
    row = json.loads(out)
    assert list(row) == [*COLUMNS, "cider_low", "cider_high", "notes"]
    assert [row[key] for key in ("bleu4", "meteor", "cider", "cider_low", "cider_high")] == pytest.approx(
        [50, None, 500, 0, 1000]
    )
    assert row["notes"].startswith("Java-free tokenizer (no Java); METEOR needs Java")
    assert [line.split(":")[0] for line in err.splitlines()] == ["Leaving out meteor", "Leaving out spice"]


def test_text_for_one_image(write, run):
    out, err = run(*write(results(0), MAPPING), "--metrics", "rouge_l", "cider")
    rows = dict(line.split(maxsplit=1) for line in out.splitlines())
    assert [rows[key] for key in ("images", "bleu1", "rouge_l", "cider_low")] == ["1", "-", "100.00", "-"]
    assert "single image" in rows["notes"]
    assert err == ""


def test_references_can_be_a_dataset_folder_that_lacks_some_images(write, tmp_path):
    folder = tmp_path / "flickr"
    folder.mkdir()
    (folder / "Flickr8k.token.txt").write_text(f"a.jpg#0\t{DOG}\nb.jpg#0\t{BIRDS}\nb.jpg#1\tGulls, aloft.\n")
    (folder / "a.jpg").touch()
    captions, _ = write(results("b.jpg", "a.jpg"), {})
    assert read_pairs(captions, folder) == ([DOG, DOG], [[BIRDS, "Gulls, aloft."], [DOG]])


def test_a_corenlp_folder_without_the_jars_is_refused(write, run, tmp_path):
    with pytest.raises(InputError, match="should hold stanford-corenlp"):
        run(*write(results(0), MAPPING), "--corenlp", tmp_path)


@pytest.mark.parametrize(
    "table",
    [
        f"image,caption,prediction\na.jpg,{DOG},a cat\nb.jpg,{BIRDS},two birds\n",
        f"image_id,caption,prediction\na.jpg,{DOG},a\nb.jpg,{BIRDS},birds\n",
        json.dumps(
            [
                {"image_id": "a.jpg", "captions": [DOG], "prediction": "a cat"},
                {"image_id": "b.jpg", "captions": [BIRDS], "prediction": "two birds"},
            ]
        ),
    ],
    ids=["sheet", "single words", "json"],
)
def test_one_of_several_text_columns_is_scored_only_when_it_is_named(run, tmp_path, table):
    (file := tmp_path / "results").write_text(table)
    (references := tmp_path / "references.json").write_text(json.dumps({"a.jpg": DOG, "b.jpg": BIRDS}))
    with pytest.raises(InputError, match=f"(?s)caption.* {DOG}.*prediction  a.*--caption-column"):
        run(file, references)
    out, _ = run(file, references, "--caption-column", "Prediction", "--metrics", "rouge_l", "--json")
    assert 0 < json.loads(out)["rouge_l"] < 50


def test_one_file_can_hold_the_results_and_the_references(run, tmp_path):
    (file := tmp_path / "both.csv").write_text(
        f"image,truth,mine\na.jpg,{DOG},a dog\nb.jpg,{BIRDS},two birds\n"
    )
    out, _ = run(file, file, "--caption-column", "mine", "--reference-column", "truth", "--json")
    assert json.loads(out)["bleu1"] == pytest.approx(100 * math.exp(1 - 8 / 4))  # only the brevity penalty


def test_an_overlong_caption_is_cut_and_counted(write, run):
    long = "a dog " * 3000
    files = write({"0": long, "42": BIRDS}, {"0": [DOG, long], "42": [BIRDS]})
    assert read_pairs(*files) == ([long[:10_000], BIRDS], [[DOG, long[:10_000]], [BIRDS]])
    row = json.loads(run(*files, "--json", "--metrics", "bleu").out)
    assert row["bleu1"] == pytest.approx(100)
    for side in ("captions", "references"):
        assert f"{side} cut to their first 10,000 characters: 1" in row["notes"]


METRICS = """
from topicap.metrics import Metric

class Length(Metric):
    name, higher_is_better = "length", False

    def score(self, captions, references):
        return [len(caption.split()) for caption in captions]

class FileSize(Metric):
    name, needs_references, needs_images = "file_size", False, True

    def score(self, captions, references):
        return [len(caption) * file.stat().st_size for caption, file in zip(captions, self.images)]
"""


@pytest.fixture
def own_metrics(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("cli_metrics.py").write_text(METRICS)
    for size, name in enumerate(["may/1.jpg", "june/1.jpg", "june/2.jpg"], 1):
        (file := Path("photos", name)).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(b"x" * size)


@pytest.mark.usefixtures("own_metrics")
@pytest.mark.parametrize(
    ("sheet", "names", "options"),
    [
        ("sheet.csv", ("photos/june/1.jpg", "photos/june/2.jpg"), []),
        ("photos/sheet.csv", ("june/1.jpg", "2.jpg"), []),
        ("sheet.csv", ("june/1.jpg", "2.jpg"), ["photos"]),
        ("photos/may/sheet.csv", ("1.jpg", "2.jpg"), ["--images", "photos/june"]),
    ],
)
def test_a_sheet_and_its_images_need_no_references(run, sheet, names, options):
    Path(sheet).write_text(f"image,caption,confidence\n{names[0]},a cat,0.5\n{names[1]},a horse,0.25\n")
    out, _ = run(sheet, *options, "--metrics", "cli_metrics:FileSize")
    assert out.split() == ["images", "2", "file_size", f"{(5 * 2 + 7 * 3) / 2:.2f}"]


@pytest.mark.usefixtures("own_metrics")
@pytest.mark.parametrize(
    ("name", "metric", "message"),
    [
        ("1.jpg", "cli_metrics:FileSize", "could be any of .*june/1.jpg"),
        ("may/2.jpg", "cli_metrics:FileSize", "lacks 1 of the 1 images.*may/2.jpg.*--images"),
        ("2.jpg", "cider", "Reference captions are needed for cider"),
    ],
)
def test_images_and_references_are_never_guessed(run, name, metric, message):
    Path("sheet.csv").write_text(f"image,caption\n{name},a cat\n")
    with pytest.raises(InputError, match=message):
        run("sheet.csv", "--metrics", metric)


@pytest.mark.usefixtures("own_metrics")
def test_any_metric_with_a_value_for_each_image_is_compared(run):
    Path("a.json").write_text(json.dumps({"0": "a dog runs", "42": "two"}))
    Path("b.json").write_text(json.dumps({"42": "two birds", "0": DOG}))
    Path("references.json").write_text(json.dumps(MAPPING))
    arguments = ("a.json", "b.json", "references.json", "--untrained-a", "--json", "--metrics")
    found = json.loads(run(*arguments, "cider", "cli_metrics:Length", command=compare).out)
    assert found["cider_b"] == found["metrics"]["cider"]["b"] > found["cider_a"]
    length = found["metrics"]["length"]  # Each of B's captions has one more word, once they are paired.
    assert [length[key] for key in ("a", "b", "low", "high", "verdict")] == [2, 3, 1, 1, "worse"]
    with pytest.raises(InputError, match="bleu cannot be compared: its score is not a mean over images"):
        run(*arguments, "bleu", command=compare)


def test_results_are_not_their_own_references(run, tmp_path):
    (file := tmp_path / "both.csv").write_text(f"image,truth,caption\na.jpg,{DOG},a dog\n")
    out, _ = run(file, file, "--caption-column", "caption", "--metrics", "bleu", "--json")
    assert json.loads(out)["bleu1"] == pytest.approx(100 * math.exp(1 - 4 / 2))
    file.write_text(f"image,truth,caption,other\na.jpg,{DOG},a dog,a cat\n")
    with pytest.raises(InputError, match=r"(?s)truth.*other.*--reference-column"):
        run(file, file, "--caption-column", "caption")


def test_the_true_captions_are_not_scored_in_place_of_an_empty_column(run, tmp_path):
    (file := tmp_path / "results.csv").write_text(f"image,caption,prediction\na.jpg,{DOG},\n")
    (references := tmp_path / "references.json").write_text(json.dumps({"a.jpg": DOG}))
    with pytest.raises(InputError, match=r"(?s)prediction +\(empty\).*--caption-column"):
        run(file, references)


def test_an_unknown_word_stays_in_the_results(tmp_path):
    (file := tmp_path / "results.json").write_text(json.dumps({"a.jpg": "<s> a <unk> runs <UNK> </s>"}))
    (references := tmp_path / "references.json").write_text(json.dumps({"a.jpg": DOG}))
    assert read_pairs(file, references)[0] == ["a <unk> runs <UNK>"]
