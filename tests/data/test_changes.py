"""A run says why the same pictures need a new model."""

import pytest
from configs import make, tiny_plan
from data.dataset_folders import write

from topicap.pipeline.stages.dataset import add_dataset
from topicap.text.words import karpathy_tokens


@pytest.fixture
def log_of(tmp_path):
    def log_of(caption, test_caption="A cat"):
        splits = {"train": caption, "val": "A cat", "test": test_caption}
        lines = [f"{write(tmp_path / f'set/{s}.jpg', s).name},{text},{s}\n" for s, text in splits.items()]
        write(tmp_path / "set/c.csv", "".join(["image,caption,split\n", *lines]))
        plan = tiny_plan(tmp_path, {"dataset": {"path": str(tmp_path / "set")}})
        (log := tmp_path / "work/jobs.log").unlink(missing_ok=True)
        make(plan, add_dataset(plan))
        return log.read_text()

    return log_of


def test_other_tokens_are_shown_with_an_example(log_of, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr("topicap.text.words.training_tokens", lambda text, _: karpathy_tokens(text))
        assert "trained anew" not in log_of("A red/blue kite")
    assert "'A red/blue kite' was a | redblue | kite and is now a | red/blue | kite" in log_of(
        "A red/blue kite"
    )


def test_other_captions_are_shown_only_where_training_reads_them(log_of):
    log_of("A red kite")
    assert "trained anew" not in log_of("A red kite", test_caption="A black cat")
    assert "train.jpg had ['A red kite'] and now has ['A blue kite']" in log_of("A blue kite")


def test_a_changed_split_is_shown_with_an_example(tmp_path):
    def log_of(*splits):
        names = [write(tmp_path / f"set/{n}.jpg", str(n)).name for n in range(len(splits))]
        lines = [f"{name},A cat,{split}\n" for name, split in zip(names, splits, strict=True)]
        write(tmp_path / "set/c.csv", "".join(["image,caption,split\n", *lines]))
        plan = tiny_plan(tmp_path, {"dataset": {"path": str(tmp_path / "set")}})
        make(plan, add_dataset(plan))
        return (tmp_path / "work/jobs.log").read_text()

    assert "trained anew" not in log_of("train", "val", "test")
    said = log_of("test", "val", "train")
    assert "2 images are in another split than before: 0.jpg was in train and is now in test" in said
