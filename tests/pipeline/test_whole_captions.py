"""With a user's own photographs, lengths come from the captions, and flawed captions are ended and marked."""

from dataclasses import replace

import numpy as np
import pytest
import yaml
from configs import result, tiny_plan
from PIL import Image
from tiny_base import write_tiny_base

import topicap
from topicap import bundle
from topicap.cli import main
from topicap.io.files import read_csv, write_csv
from topicap.pipeline.results.closing import closing_words
from topicap.pipeline.stages.captioner import add_captioner
from topicap.text.tokenizers import MAX_TOKENS, Vocabulary

LONG = " ".join(f"w{number}" for number in range(40)) + "."
WHOLE = yaml.safe_load(bundle.PHOTOS_CONFIG.read_text())["text"]
RELEASED = {"train_words": 30, "decode_words": 30}


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return write_tiny_base(tmp_path_factory.mktemp("base"))


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def plan_for(folder, base, caption, text):
    (folder / "photos").mkdir(exist_ok=True)
    lines = []
    for number, split in enumerate(["train"] * 4 + ["val", "test"]):
        pixels = np.random.default_rng(number).integers(0, 256, (32, 32, 3), np.uint8)
        Image.fromarray(pixels).save(folder / f"photos/{number}.png")
        lines.append({"image": f"{number}.png", "caption": caption, "split": split})
    write_csv(folder / "photos/captions.csv", lines, list(lines[0]))
    xe = {"epochs": 8, "batch_images": 1, "learning_rate": 0.01, "decay": 1, "warmup_steps": 0}
    model = {"width": 32, "word_width": 32, "heads": 2, "feed_forward_width": 32}
    model |= {"encoder_layers": 0, "decoder_layers": 1, "dropout": 0, "region_dropout": 0}
    own = {
        "dataset": {"path": str(folder / "photos")},
        "rows": ["transformer-xe"],
        "text": text,
        "features": {"pretrained": {"backbone": f"pretrained:{base}"}},
        "recipes": {"transformer": {"model": model, "xe": xe, "beam": 1}},
        "evaluation": {"metrics": ["cider"]},
    }
    return tiny_plan(folder, own)


def stage_of(plan, row):
    return plan.runs[add_captioner(plan, plan.row(row), 1)].stage


def test_a_cut_caption_has_no_end_token():
    words = Vocabulary(["a", "b"])
    assert words.whole_target(["a", "b"], None) == words.whole_target(["a", "b"], 2) == [2, 3, words.end]
    assert words.whole_target(["a", "b"], 1) == [2]
    assert words.whole_target(["a"] * MAX_TOKENS, None) == [2] * MAX_TOKENS
    assert words.target(["a", "b"], 1) == [2, words.end]  # as in the papers


def test_a_new_project_learns_and_writes_a_caption_of_forty_words(tmp_path, base):
    model = topicap.load(result(plan_for(tmp_path, base, LONG, WHOLE), "models/transformer-xe"))
    (found,) = model.candidates(tmp_path / "photos/5.png")
    assert (found.caption, found.flaw) == (LONG.rstrip("."), "") and found.confidence > 0.5


def test_a_released_config_marks_what_it_cuts_and_says_how_to_upgrade(tmp_path, base, capsys):
    plan = plan_for(tmp_path, base, LONG, RELEASED)
    folder, photo = result(plan, "models/transformer-xe"), tmp_path / "photos/5.png"
    expected = " ".join(LONG.split()[:30]) + "…"
    assert topicap.load(folder).caption(photo) == topicap.load(folder).caption(photo, beam=2) == expected
    result(plan, "table2.csv")
    assert "up to 40 words, and training read the first 30" in closing_words(plan, has_report=False)

    assert main(["caption", str(folder), str(photo)]) == 0
    assert "5.png: the model did not finish its caption" in capsys.readouterr().err
    assert main(["caption", str(folder), str(photo), "--output", str(tmp_path / "new.csv")]) == 0
    (line,) = read_csv(tmp_path / "new.csv")
    assert (line["caption"], line["flaw"]) == (expected, "cut") and float(line["confidence"]) <= 0.1
    references = str(tmp_path / "photos/captions.csv")
    assert main(["score", str(tmp_path / "new.csv"), references, "--metrics", "bleu"]) == 0


def test_a_released_config_keeps_its_runs_unless_it_cut_a_caption(tmp_path, base):
    short, tamil = "A red ball.", "நாய் புல்வெளியில் ஓடுகிறது " * 8
    for caption, expected in {short: (False, False), tamil: (False, True), LONG: (True, True)}.items():
        plan = plan_for(tmp_path, base, caption, RELEASED)
        assert (
            tuple(stage_of(plan, row).whole_captions for row in ("transformer-xe", "pretrained")) == expected
        )
        assert not stage_of(plan, "nearest").whole_captions


def test_the_pretrained_model_reads_and_may_write_a_whole_tamil_caption(tmp_path, base):
    caption = " ".join(f"புல்வெளியில்{number}" for number in range(25)) + "."
    plan = plan_for(tmp_path, base, caption, WHOLE)
    result(plan, "models/pretrained-zero")
    task = stage_of(plan, "pretrained").task(tmp_path / "model")
    *tokens, end = task.load([0], np.random.default_rng(0)).captions.targets.tolist()
    tokenizer = task.captioner.tokenizer
    assert tokenizer.decode(tokens) == caption and end == tokenizer.end
    assert 800 < len(tokens) < task.captioner.max_words


@pytest.mark.parametrize("search", [{}, {"beam": 2}, {"top_k": 1}])
def test_a_model_that_can_only_loop_writes_no_loop_and_has_a_low_confidence(tmp_path, base, search):
    plan = plan_for(tmp_path, base, "A red ball.", WHOLE)
    model = topicap.load(result(plan, "models/transformer-xe"))
    model.captioner.decoder.to_words.bias.data[model.captioner.tokenizer.numbers["red"]] = 1000
    photo = tmp_path / "photos/5.png"
    (found,) = model.candidates(photo, **search)
    assert (found.caption, found.flaw) == ("red…", "loop") and found.confidence <= 0.1

    # A model without endings, such as one of the papers', keeps its text.
    (found,) = replace(model, captioner=replace(model.captioner, endings=None)).candidates(photo, **search)
    assert (found.caption, found.flaw) == (" ".join(["red"] * 30), "loop") and found.confidence <= 0.1
