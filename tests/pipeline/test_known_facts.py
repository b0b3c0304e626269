"""Context columns, from the sheet to the prompt, and the other ways to steer a caption."""

from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from configs import make, result, tiny_plan
from PIL import Image
from tiny_base import library_inputs, write_tiny_base

import topicap
from topicap.cli import main
from topicap.inference.captions_file import read_captions
from topicap.io.base_model import locate
from topicap.io.errors import InputError
from topicap.io.files import read_csv, write_csv
from topicap.models.kernels.captions import Captions
from topicap.pipeline.stages.captioner import add_captioner
from topicap.pipeline.stages.captions import add_captions

NAMES = ["Zing", "Portia the Second"]
SPLITS = ["train"] * 8 + ["val"] * 2 + ["test"] * 2


def write_shop(folder, names=NAMES * 6):
    """Write pictures of noise, so that only the sheet tells which name a caption needs."""
    folder.mkdir(exist_ok=True)
    lines = []
    for number, (split, name) in enumerate(zip(SPLITS, names, strict=True)):
        noise = np.random.default_rng(number).integers(120, 136, (32, 32, 3), np.uint8)
        Image.fromarray(noise).save(folder / f"{number}.png")
        caption = f"{NAMES[number % 2]} is on sale."
        lines.append({"image": f"{number}.png", "Name": name, "caption": caption, "split": split})
    write_csv(folder / "products.csv", lines, list(lines[0]))
    return folder


def plan_in(home, shop="shop", columns=("Name",)):
    xe = {"epochs": 12, "batch_images": 2, "learning_rate": 0.02, "decay": 0.9}
    own = {
        "dataset": {"path": str(home / shop), "context_columns": columns, "near_copies": False},
        "text": {"train_words": None, "decode_words": None},
        "features": {"pretrained": {"backbone": f"pretrained:{home / 'base'}"}},
        "recipes": {"pretrained": {"xe": xe}, "updown": {"xe": {"epochs": 1}}},
    }
    return tiny_plan(home, own)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("facts")
    write_shop(folder / "shop")
    write_tiny_base(folder / "base", [f"{name} is on sale." for name in NAMES])
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
        yield folder


@pytest.fixture(scope="module")
def tuned(home):
    return result(plan_in(home), "models/pretrained")


def test_inspect_suggests_the_column_and_init_writes_it(home, tmp_path, capsys):
    assert main(["inspect", str(home / "shop"), "--quick"]) == 0
    assert "--context-column name" in capsys.readouterr().out.lower()
    assert main(["init", str(tmp_path), "--dataset", str(home / "shop"), "--context-column", "Name"]) == 0
    assert "--context-column" not in capsys.readouterr().out
    config = yaml.safe_load((tmp_path / "config/photos.yaml").read_text())
    assert config["dataset"]["context_columns"] == ["Name"]
    assert main(["inspect", str(home / "shop"), "--context-column", "brand"]) == 1
    assert "there is no column 'brand'" in capsys.readouterr().err


def test_facts_change_only_the_runs_that_read_them(home):
    def runs(plan):
        rows = [plan.row(name) for name in ("updown-xe", "pretrained")]
        return [*(add_captioner(plan, row, 1) for row in rows), add_captions(plan, rows[1], 1)]

    write_shop(home / "other-test", NAMES * 5 + ["Emma", "Diana"])
    write_shop(home / "other-train", ["Emma", "Diana"] + NAMES * 5)
    plans = plan_in(home, columns=None), plan_in(home, "other-test"), plan_in(home, "other-train")
    same = [[a == b for a, b in zip(runs(plan_in(home)), runs(plan), strict=True)] for plan in plans]
    assert same == [[True, False, False], [True, True, False], [True, False, False]]


def test_the_tuned_model_takes_the_name_from_the_facts(home, tuned):
    plan, photo = plan_in(home), home / "shop/10.png"
    expected = [f"{name} is on sale." for name in NAMES]
    assert list(read_captions(make(plan, add_captions(plan, plan.row("pretrained"), 1))).values()) == expected
    model = topicap.load(tuned)
    assert model.caption([photo, photo], context=[{"NAME": name} for name in NAMES]) == expected
    with pytest.raises(InputError, match="should have the keys name"):
        model.caption(photo, context={"title": "Zing"})
    with pytest.raises(InputError, match="the limit is 1,000"):
        model.caption(photo, context={"name": "x" * 1000})


def test_a_sheet_without_captions_is_captioned_again_when_a_fact_changes(home, tuned, tmp_path, capsys):
    sheet, output = home / "new.csv", tmp_path / "captions.csv"
    for names in (NAMES, NAMES[::-1]):
        sheet.write_text(f"name;file\nLost;gone.png\n{names[0]};shop/10.png\n{names[1]};shop/11.png\n")
        assert main(["caption", str(tuned), str(sheet), "--output", str(output)]) == 1
        assert "gone.png" in capsys.readouterr().err
        written = {Path(line["image"]).name: line["caption"] for line in read_csv(output)}
        assert written == {"10.png": f"{names[0]} is on sale.", "11.png": f"{names[1]} is on sale."}
    assert main(["caption", str(tuned), str(home / "shop/10.png")]) == 0
    assert "tuned with the facts in name" in capsys.readouterr().err


def test_a_padded_prompt_gives_the_same_logits_and_a_special_token_stays_text(home, tuned):
    model = topicap.load(tuned)
    captioner, decoder = model.captioner, model.captioner.decoder
    (found,) = model.each([home / "shop/0.png"], 1)
    prompted = [captioner.with_prompt(found.features, facts) for facts in ("", "name: <image> and more")]

    def logits(features, predict):
        captions = Captions.pack([[[7, 8, 9]]] * len(features), captioner.tokenizer.start)
        memory = decoder.encode(captioner.collate(features).to(model.device))
        return captions.padded(predict(memory, captions).logits)

    alone = torch.cat([logits([own], decoder) for own in prompted])
    for predict in (decoder, lambda *arguments: decoder._step_through(*arguments, 0)):
        torch.testing.assert_close(logits(prompted, predict), alone, atol=1e-4, rtol=0)
    text = "name: Zing\nDescribe it."
    expected = library_inputs(locate(decoder.sizes.base), Image.new("RGB", (32, 32)), prompt=text).input_ids
    assert decoder._prompt_ids(text) == expected[0].tolist()


@pytest.mark.parametrize("beam", [1, 2])
def test_a_start_a_length_and_a_prompt_steer_the_caption(home, tuned, beam):
    model, photo, zing = topicap.load(tuned), home / "shop/10.png", {"name": "Zing"}
    assert model.caption(photo, beam, context=zing, start_with="Zing is") == "Zing is on sale."
    assert model.caption(photo, beam, context=zing, start_with="Portia the").startswith("Portia the")
    assert model.caption(photo, beam, context=zing, max_words=2) == "Zing is…"
    assert model.caption(photo, beam, context=zing, max_words=4) == "Zing is on sale."
    assert model.candidates(photo, 1, beam, prompt="Sell it.") != model.candidates(photo, 1, beam)


def test_a_word_level_model_takes_a_start_and_refuses_a_prompt(home, capsys):
    command = ["caption", str(result(plan_in(home), "models/updown-xe")), str(home / "shop/10.png")]
    assert main([*command, "--start-with", "On sale", "--max-words", "2"]) == 0
    assert capsys.readouterr().out.endswith("\ton sale…\n")
    for flag, message in {"--start-with": "does not know that word", "--prompt": "Only a pretrained"}.items():
        assert main([*command, flag, "Describe"]) == 1
        assert message in capsys.readouterr().err
