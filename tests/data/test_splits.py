from collections import Counter
from pathlib import Path

import pytest
from data.dataset_folders import FLICKR, coco, flickr, lists, splits_of

from topicap.data.read import read_dataset
from topicap.data.source import Entry, Partition, Source
from topicap.data.splits import given
from topicap.io.errors import InputError


def source(count, name="coco"):
    return Source(Path("captions"), name, [Entry(n, f"{n:012}.jpg") for n in range(count)])


def test_2014_names_find_2017_images(tmp_path):
    root = coco(tmp_path / "coco", train2017=[1, 4], val2017=[2, 3])
    names = {n: [f"COCO_val2014_{n:012}.jpg"] for n in range(1, 5)}
    folder = lists(
        tmp_path / "lists", "coco_{}.txt", train=names[2], restval=names[3], val=names[1], test=names[4]
    )
    lists(root, train=[1, 2, 3, 4])  # overruled
    dataset = read_dataset(root, folder)
    assert (dataset.split_name, splits_of(dataset)) == (
        "lists",
        {1: "val", 2: "train", 3: "train", 4: "test"},
    )


def test_lists_may_hold_stems_paths_quotes_and_comments(tmp_path):
    lists(flickr(tmp_path), train=["# mine", "1_a"], valid=["images\\2_b.JPG "], test=['"./3_c.jpg"'])
    dataset = read_dataset(tmp_path)
    assert (list(splits_of(dataset).values()), dataset.problems) == (["train", "val", "test"], ())


@pytest.mark.parametrize(
    ("splits", "message"),
    [
        ({"train": FLICKR, "test": ["1_a.jpg"]}, r"1_a\.jpg is in two splits"),
        ({"train": FLICKR, "test": ["1_a"]}, "is in two splits"),
        ({"train": ["other.jpg"]}, r"names none of the images .* other\.jpg"),
        ({"train": FLICKR, "old_test": FLICKR}, "split the images differently"),
    ],
)
def test_bad_lists(tmp_path, splits, message):
    with pytest.raises(InputError, match=message):
        read_dataset(lists(flickr(tmp_path), **splits))


@pytest.mark.parametrize(
    ("path", "message"),
    [("typo", "does not exist"), ("images", "holds no split lists"), ("train.txt", "Give the folder")],
)
def test_a_wrong_splits_path_never_falls_back(tmp_path, path, message):
    with pytest.raises(InputError, match=message):
        read_dataset(lists(flickr(tmp_path), train=FLICKR), tmp_path / path)


@pytest.mark.parametrize(
    ("dataset", "origin", "sizes", "name"),
    [
        ("flickr8k", "*.txt", (6000, 1000, 1000), "official"),
        ("flickr8k", "dataset.json", (6000, 1000, 1000), "karpathy"),
        ("flickr8k", "dataset.json", (6001, 999, 1000), "lists"),
        ("flickr30k", "dataset.json", (29000, 1014, 1000), "karpathy"),
        ("coco", "dataset.json", (113287, 5000, 5000), "lists"),  # his sizes, but not his images
    ],
)
def test_a_split_is_named_by_its_content(dataset, origin, sizes, name):
    splits = ["train"] * sizes[0] + ["val"] * sizes[1] + ["test"] * sizes[2]
    partition = Partition(Path(origin), {f"{n}": split for n, split in enumerate(splits)})
    assert given(source(1, dataset), [partition]).name == name


@pytest.mark.parametrize(("origin", "is_published"), [("Flickr_8k.*Images.txt", True), ("*.txt", False)])
def test_published_lists_are_known_beside_a_plain_sheet(origin, is_published):
    splits = ["train"] * 6000 + ["val"] * 1000 + ["test"] * 1000
    partition = Partition(Path(origin), {f"{n}": split for n, split in enumerate(splits)})
    assert given(source(1, "own"), [partition]).is_published == is_published


def test_karpathys_lists_on_a_sample_of_coco(real_data):
    dataset = read_dataset(real_data / "coco-sample", real_data / "karpathy")
    assert (dataset.name, dataset.split_name, dataset.missing) == ("coco", "karpathy-subset", ())
    assert Counter(splits_of(dataset).values()) == {"train": 74, "val": 10, "test": 16}


def test_flickr8k(real_data):
    dataset = read_dataset(real_data / "flickr8k")
    assert (dataset.name, dataset.split_name, dataset.missing) == ("flickr8k", "official", ())
    assert Counter(splits_of(dataset).values()) == {"train": 6000, "val": 1000, "test": 1000}
    assert {len(image.captions) for image in dataset.images} == {5}
    (problem,) = dataset.problems
    assert "in no split: 92 " in problem
