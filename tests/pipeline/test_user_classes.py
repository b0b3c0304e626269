"""Users' own attentions, decoders and backbones, from the config to a model folder."""

import re
import shutil
import sys
from pathlib import Path
from pkgutil import resolve_name

import pytest
import torch
import yaml
from configs import DEMO, TINY, config, make, nested, prepare, result, tiny_plan, trained
from manual import FILES
from toy_models import pack, toy_features, toy_images

import topicap
from topicap.cli import main
from topicap.inference.captioner import Captioner
from topicap.inference.captions_file import read_captions
from topicap.inference.photo_captioner import PhotoCaptioner
from topicap.io.errors import InputError
from topicap.models.decoder import Decoder, Sizes, build_decoder
from topicap.models.settings import ATTENTIONS, DECODERS
from topicap.pipeline.stages.captioner import add_captioner
from topicap.pipeline.stages.captions import add_captions
from topicap.pipeline.stages.scenes import add_scenes
from topicap.runtime import user_code
from topicap.settings.files import read_config
from topicap.settings.load import load_settings

MODELS = [yaml.safe_load(FILES[name]) for name in ("bilinear.yaml", "convolutional.yaml")]
BACKBONE = """
from torch import nn
from topicap.models import Backbone

class Net(Backbone):
    def __init__(self):
        super().__init__()
        self.patches = nn.Conv2d(3, 12, 16, 16)

    def forward(self, pixels):
        maps = self.patches(pixels)
        return maps.mean((2, 3)), maps
"""
OWN_BACKBONE = nested("features.regions.backbone", "net:Net")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    for name, text in (FILES | {"net.py": BACKBONE}).items():
        Path(name).write_text(text)
    yield tmp_path
    forget_users_modules()


def forget_users_modules():
    while user_code._imported:
        sys.modules.pop(user_code._imported.popitem()[0], None)


def edit(name, old, new):
    text = Path(name).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new))


def plan_of(*layers):
    return tiny_plan(Path(), *MODELS, OWN_BACKBONE, *layers)


def folders():
    plan = plan_of()
    return [add_captioner(plan, plan.row(row), 1) for row in plan.settings.rows]


def test_every_public_name_is_documented_and_each_class_has_the_settings_that_its_name_promises():
    page = (topicap.bundle.FOLDER / "docs/extending.md").read_text()
    assert all(getattr(topicap.models, name) and name in page for name in topicap.models.__all__)
    for built_in in (DECODERS | ATTENTIONS).values():
        assert not built_in.class_name or resolve_name(built_in.class_name).Settings is built_in.settings


def test_an_edit_changes_the_runs_of_its_module_and_of_those_that_import_it():
    def changed(*change):
        before = folders()
        edit(*change)
        return [then != now for then, now in zip(before, folders(), strict=True)]

    first = folders()
    assert changed("bilinear.py", "bias=False", "bias=True") == [False, True, False]
    assert changed("bilinear.py", "bias=True", "bias=False") == [False, True, False] and folders() == first
    assert changed("bilinear.py", "\n", "\r\n") == [False, False, False]
    Path("parts").mkdir()
    Path("parts/sizes.py").write_text("WINDOW = 3\n")
    assert changed("convolutional.py", "import torch\n", "import torch\nfrom parts import sizes\n")[2]
    assert changed("parts/sizes.py", "3", "4") == [False, False, True]
    assert changed("net.py", "12", "14") == [True, True, True]


def test_a_sheet_is_captioned_again_after_the_code_is_edited(monkeypatch):
    Path("helper.py").touch()
    edit("bilinear.py", "from torch", "import helper\nfrom torch")
    plan = plan_of(nested("recipes.updown.xe.epochs", 1))
    model, photo = result(plan, "models/updown-bilinear-xe"), max(add_scenes(plan).glob("test/*.jpg"))
    command = ["caption", str(model), str(photo), "--code", ".", "--output", "sheet.csv"]
    captioned, each = [], PhotoCaptioner.each

    def counting(model, images, *more):
        captioned.append(len(images))
        return each(model, images, *more)

    monkeypatch.setattr(PhotoCaptioner, "each", counting)
    assert main(command) == main(command) == 0
    assert captioned == [1, 0]
    for module in map(Path, ["bilinear.py", "net.py", "helper.py"]):
        module.write_text(module.read_text() + "EDITED = True\n")
        assert main(command) == 0
    assert captioned == [1, 0, 1, 1, 1]


def test_a_row_starts_from_a_folder_whose_class_was_edited_unless_the_weights_no_longer_fit():
    one_epoch = nested("recipes.updown.xe.epochs", 1)
    shutil.copytree(result(plan_of(one_epoch), "models/updown-bilinear-xe"), "first")
    tuned = {"models": {"tuned": {"like": "updown-bilinear", "overrides": {"start_from": "first"}}}}

    edit("bilinear.py", "from torch", "# A comment.\nfrom torch")
    plan = plan_of(one_epoch, tuned)
    assert plan.is_finished(trained(plan, "tuned-xe"))

    edit("bilinear.py", "bias=False", "bias=True")
    plan = plan_of(one_epoch, tuned)
    with pytest.raises(InputError, match=r"Bilinear has changed since that model was trained.*key\.bias"):
        add_captioner(plan, plan.row("tuned-xe"), 1)


def test_the_manuals_decoder_gives_in_one_pass_what_its_steps_give():
    decoder = build_decoder(plan_of().row("convolutional-xe").recipe.architecture, Sizes(9, 4, 7))
    memory, captions = (
        decoder.encode(toy_images(toy_features([2, 2]))),
        pack([[[3, 0]], [[4, 5, 6, 7, 8, 3, 0]]]),
    )
    torch.testing.assert_close(
        decoder(memory, captions).logits, Decoder.forward(decoder, memory, captions).logits
    )


@pytest.mark.parametrize("row", ["updown-bilinear-xe", "convolutional-scst"])
def test_a_model_folder_imports_its_classes_only_from_the_folder_that_is_given(project, row, capsys, caplog):
    plan = plan_of()
    stored = read_captions(make(plan, add_captions(plan, plan.row(row), 1)))
    photo, model = str(max(add_scenes(plan).glob("test/*.jpg"))), str(result(plan, f"models/{row}"))
    forget_users_modules()
    (project / "elsewhere").mkdir()
    capsys.readouterr()
    assert main(["caption", model, photo]) == 1 and "--code FOLDER" in capsys.readouterr().err
    assert (
        main(["caption", model, photo, "--code", "elsewhere"]) == 1
        and "there is no" in capsys.readouterr().err
    )
    assert not {"bilinear", "convolutional", "net"} & set(sys.modules)

    for module in project.glob("*.py"):
        shutil.move(module, project / "elsewhere")
    assert main(["caption", model, photo, "--code", "elsewhere"]) == 0
    assert capsys.readouterr().out == f"{photo}\t{stored[54]}\n" and "has changed" not in caplog.text
    edit("elsewhere/net.py", "return maps.mean", "return 1 / 0, maps.mean")
    with pytest.raises(InputError, match=r"net\.py, line 12, in forward: ZeroDivisionError"):
        topicap.load(model, code="elsewhere").caption(photo)
    assert "The source of net:Net has changed" in caplog.text


def test_an_installed_package_serves_a_config_and_a_model_folder_only_if_it_registers_its_class(project):
    (site := project / "site/lab").mkdir(parents=True)
    shutil.move("bilinear.py", site / "attention.py")
    (site / "__init__.py").touch()
    sys.path.append(str(site.parent))
    named = nested("models.updown-bilinear.overrides.model.attention", "lab.attention:Bilinear")
    model = result(tiny_plan(Path(), MODELS[0], named), "models/updown-bilinear-xe")
    with pytest.raises(InputError, match="--code FOLDER"):
        topicap.load(model)
    (metadata := site.parent / "lab-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: lab\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[topicap.models]\nbilinear = lab.attention:Bilinear\n")
    assert topicap.load(model).caption(next(project.glob("work/scenes/*/test/*.jpg")))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("bilinear.yaml", ":Bilinear", ":Bilinar"), "bilinear.py has no class Bilinar. It defines Bilinear"),
        (("bilinear.yaml", "bilinear:B", "bilinar:B"), "there is no bilinar.py .*\n.*bilinear.yaml, line 4"),
        (
            ("bilinear.yaml", "bilinear:Bilinear", "net:Net"),
            "net.py, line 5: Net should subclass .*Attention",
        ),
        (("bilinear.yaml", "temperature", "temprature"), "nearest valid one is .*model.temperature"),
        (("bilinear.yaml", "0.5", "hot"), "model.temperature: 'hot' should be a valid number"),
        (("bilinear.py", "def prepare", "def prepar"), "bilinear.py, line 6: Bilinear should define prepare"),
        (("bilinear.py", "(Attention):", "(Attention)"), "bilinear.py, line 6: expected ':'"),
        (("bilinear.py", "from torch", "from troch"), "bilinear.py, line 1, .*No module named 'troch'"),
    ],
)
def test_an_error_in_a_name_or_a_module_is_placed_before_any_job(change, message):
    edit(*change)
    with pytest.raises(InputError, match=message):
        load_settings(config(DEMO, TINY, read_config(Path("bilinear.yaml"))))


def test_a_module_with_the_name_of_another_is_refused():
    shutil.move("bilinear.py", "random.py")
    with pytest.raises(InputError, match=r"random\.py has the name of another Python module"):
        load_settings(config(nested("recipes.updown.model.attention", "random:Bilinear")))


def test_a_model_that_replaces_a_class_does_not_inherit_its_keys():
    plain = {
        "models": {"plain": {"like": "updown-bilinear", "overrides": {"model": {"attention": "additive"}}}}
    }
    plan = plan_of(plain)
    assert add_captioner(plan, plan.row("plain-xe"), 1) == add_captioner(plan, plan.row("updown-xe"), 1)


def test_a_decoder_may_tie_its_weights():
    edit(
        "convolutional.py",
        "\n    def encode",
        "        self.to_words.weight = self.embed_word.weight\n\n    def encode",
    )
    decoder = Captioner.load(trained(plan_of(), "convolutional-xe") / "model", code=user_code.PROJECT).decoder
    assert decoder.to_words.weight is decoder.embed_word.weight


def test_an_exception_in_a_job_gives_the_users_file_and_line(capsys):
    edit("bilinear.py", "image.keys.mT", "image.keys")
    with pytest.raises(SystemExit):
        trained(plan_of(), "updown-bilinear-xe")
    said = capsys.readouterr().err
    assert re.search(r"bilinear\.py, line 19, in forward: RuntimeError", said) and "Traceback" not in said


def test_a_job_refuses_a_module_that_was_edited_after_the_workflow_started(capsys):
    plan = plan_of()
    folder = prepare(plan, add_captioner(plan, plan.row("updown-bilinear-xe"), 1))
    edit("bilinear.py", "bias=False", "bias=True")
    with pytest.raises(SystemExit):
        make(plan, folder)
    assert "bilinear:Bilinear has changed since the workflow started" in capsys.readouterr().err
