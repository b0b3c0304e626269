from pathlib import Path

import pytest
from hypothesis import settings
from loopback import serving

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real datasets, which are not part of the project."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the real datasets in ../shared/data")
    return folder


@pytest.fixture
def tmp_path(tmp_path):
    """A folder with no neighbours. Readers look beside a dataset, where other tests' folders would lie."""
    (alone := tmp_path / "alone").mkdir()
    return alone


@pytest.fixture(autouse=True, scope="session")
def one_thread():
    """The tests' tensors are tiny, and their workers share the cores."""
    import torch

    torch.set_num_threads(1)


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("topicap.io.download.PAUSE_SECONDS", 0)
    with serving() as running:
        yield running


@pytest.fixture(scope="module")
def without_java():
    """Where scores are not under test. Java takes a second to start for each."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", "")
        yield
