import shutil
from types import SimpleNamespace

import pytest
from configs import make, nested, tiny_plan

from topicap.features.store import FeatureStore, local_copy
from topicap.pipeline.stages.captioner import add_captioner


def test_training_reads_the_copy_and_gives_the_same_model(tmp_path, monkeypatch):
    monkeypatch.setenv("NODE_DISK", str(tmp_path / "node"))
    read, real, weights = set(), FeatureStore.take, []
    monkeypatch.setattr(FeatureStore, "take", lambda store, keys: read.add(store.folder) or real(store, keys))
    for place in (None, "$NODE_DISK"):
        read.clear()
        plan = tiny_plan(tmp_path / str(bool(place)), nested("compute.local_copy", place))
        weights.append(
            (
                make(plan, add_captioner(plan, plan.row("updown-xe"), 1)) / "model/weights.safetensors"
            ).read_bytes()
        )
    assert weights[0] == weights[1] and [folder.parents[1] for folder in read] == [tmp_path / "node"]


@pytest.mark.parametrize(("place", "cause"), [("$UNSET_HERE/x", "not set"), ("{}/node", "no room")])
def test_a_place_that_cannot_be_used_is_passed_over(tmp_path, monkeypatch, caplog, place, cause):
    (tmp_path / "a.arrow").write_bytes(b"features")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=3))
    assert local_copy(tmp_path, place.format(tmp_path)) == tmp_path and cause in caplog.text
