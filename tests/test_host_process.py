"""The library leaves the global state of the program that uses it alone. Commands and jobs set their own."""

import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from PIL import Image

TESTS = Path(__file__).parent
PILLOW_STATE = """
import os, sys, warnings
from PIL import Image, ImageFile
Image.init()

def state():
    return {
        "size limit": Image.MAX_IMAGE_PIXELS,
        "truncated images": ImageFile.LOAD_TRUNCATED_IMAGES,
        "formats": (sorted(Image.OPEN), sorted(Image.SAVE), dict(Image.EXTENSION)),
        "environment": dict(os.environ),
        "filters": [entry for entry in warnings.filters if "Image size" in str(entry)],
    }
"""
TORCH_STATE = """
import logging, torch, torchvision, peft, transformers
from transformers import AutoImageProcessor, AutoModel, AutoModelForImageTextToText, AutoProcessor
pillow_state = state

def state():
    return pillow_state() | {
        "random numbers": torch.get_rng_state().tolist(),
        "threads": torch.get_num_threads(),
        "gradients": torch.is_grad_enabled(),
        "cudnn": (torch.backends.cudnn.benchmark, torch.backends.cudnn.allow_tf32),
        "verbosity": transformers.logging.get_verbosity(),
        "progress bars": transformers.logging.is_progress_bar_enabled(),
        "logging": (logging.root.level, list(logging.root.handlers)),
    }
"""
COMPARE = """
changed = {name: value for name, value in state().items() if value != before[name]}
assert not changed, str(changed)[:2000]
"""


def run_python(*parts, folder=None):
    """Run a program in a new process without the variables that topicap's jobs set, and return its stderr."""
    own = ("GOMP_SPINCOUNT", "TRANSFORMERS_VERBOSITY", "HF_HUB_DISABLE_PROGRESS_BARS")
    env = {name: value for name, value in os.environ.items() if name not in own}
    command = [sys.executable, "-c", "\n".join(parts)]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stderr


def test_reading_an_image_changes_no_global_state():
    read = "from topicap.data.images import open_image; assert open_image('orange.heic').size == (64, 48)"
    run_python(PILLOW_STATE, "before = state()", read, COMPARE, folder=TESTS / "data")


@pytest.mark.slow
def test_loading_models_and_captioning_changes_no_global_state(tmp_path, monkeypatch):
    with tarfile.open(TESTS / "released/project-7e1f5f5.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.setenv("TOPICAP_BASE_MODEL", str(tmp_path / "project/base"))
    use = """
import topicap
for row in ("transformer-xe", "together", "pretrained", "nearest"):
    topicap.load(f"results/models/{row}", "cpu").caption("photos/" + min(os.listdir("photos"), key=len))
"""
    run_python(PILLOW_STATE, TORCH_STATE, "before = state()", use, COMPARE, folder=tmp_path / "project")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("start", "warns"),
    [
        ("from topicap.cli import main; main(['inspect', 'absent'])", False),
        ("from topicap.runtime.process import configure_process; configure_process()", False),
        ("", True),
    ],
)
def test_108_megapixels_are_read_and_only_a_host_program_gets_pillows_warning(tmp_path, start, warns):
    Image.new("L", (12_000, 9_000)).save(tmp_path / "large.jpg")
    read = "from topicap.data.images import open_image; assert open_image('large.jpg', 256).width == 1500"
    assert ("DecompressionBombWarning" in run_python(start, read, folder=tmp_path)) == warns
