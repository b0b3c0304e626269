from topicap.data.names import coco_id
from topicap.data.read import read_dataset
from topicap.data.scenes import write_scenes


def test_scenes_are_read_as_synthetic_with_their_split_and_are_not_named_as_cocos_files(tmp_path):
    write_scenes(tmp_path, {"train": 3, "val": 2, "test": 1}, seed=0)
    dataset = read_dataset(tmp_path)
    assert (dataset.name, dataset.split_name, dataset.problems) == ("synthetic", "lists", ())
    assert [image.split for image in dataset.images] == ["train", "train", "train", "val", "val", "test"]
    for image in dataset.images:
        assert image.file == f"{image.split}/scene-000{image.id}.jpg" and coco_id(image.file) is None
        assert len(image.captions) == 5
