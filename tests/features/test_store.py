import numpy as np
import pytest
from toy_models import toy_features

from topicap.features import store
from topicap.features.store import FeatureStore, write_shard
from topicap.io.errors import InputError

ORIGIN = {"identity": "one"}


def test_any_number_of_regions_comes_back_from_a_memory_map(tmp_path):
    features = dict(zip("abcd", toy_features([3, 1, 10, 4]), strict=True))
    write_shard(tmp_path, {key: features[key] for key in "ab"}, ORIGIN)
    write_shard(tmp_path, {key: features[key] for key in "cd"}, ORIGIN)
    opened = FeatureStore(tmp_path)
    assert (opened.origin, opened.widths, "e" in opened) == (ORIGIN, (4, 7), False)
    for key, written in features.items():
        np.testing.assert_array_equal(opened[key].regions, written.regions, strict=True)
        np.testing.assert_array_equal(opened[key].pooled, written.pooled, strict=True)
        assert not opened[key].regions.flags.writeable


def test_mixed_backbones_are_refused(tmp_path):
    write_shard(tmp_path, {"a": toy_features([2])[0]}, ORIGIN)
    write_shard(tmp_path, {"b": toy_features([2])[0]}, {"identity": "another"})
    with pytest.raises(InputError, match="different backbones"):
        FeatureStore(tmp_path)


def test_a_newer_format_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(store, "FORMAT", 99)
        write_shard(tmp_path, {"a": toy_features([2])[0]}, ORIGIN)
    with pytest.raises(InputError, match="format version 99"):
        FeatureStore(tmp_path)


def test_a_cut_file_is_named(tmp_path):
    write_shard(tmp_path, {"a": toy_features([2])[0]}, ORIGIN)
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match=f"{path.name} is damaged"):
        FeatureStore(tmp_path)
