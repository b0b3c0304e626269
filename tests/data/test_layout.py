import pytest
from data.dataset_folders import FLICKR, coco, flickr, karpathy, lists, write

from topicap.data.read import locate, read_dataset
from topicap.io.errors import InputError


@pytest.mark.parametrize("path", [".", "..", "annotations", "annotations/captions_train2017.json"])
def test_coco_is_found_from_nearby(tmp_path, path):
    root = coco(tmp_path / "data/coco", train2017=[1])
    write(root / "annotations/panoptic/000000000001.png")
    assert locate(root / path) == root


@pytest.mark.parametrize("path", [".", "..", "Flickr8k_text"])
def test_flickr8k_as_its_archives_unpack(tmp_path, path):
    root = flickr(tmp_path / "data/f", images="Flicker8k_Dataset", tokens="Flickr8k_text/Flickr8k.token.txt")
    lists(
        root / "Flickr8k_text", "Flickr_8k.{}Images.txt", train=FLICKR[:1], dev=FLICKR[1:2], test=FLICKR[2:]
    )
    write(root / "__MACOSX/Flicker8k_Dataset/1_a.jpg")
    write(root / "Flickr8k_text/._Flickr8k.token.txt", "\0")
    dataset = read_dataset(root / path)
    assert (dataset.root, dataset.problems) == (root, ())
    assert (dataset.images[1].file, dataset.images[1].split) == ("Flicker8k_Dataset/2_b.jpg", "val")


@pytest.mark.parametrize("folder", ["", "Images/", "flickr30k_images/flickr30k_images/"])
def test_the_image_folder_has_any_name(tmp_path, folder):
    (flickr(tmp_path, images=folder) / folder / "3_c.jpg").unlink()
    dataset = read_dataset(tmp_path)
    assert [image.file for image in dataset.images + dataset.missing] == [folder + name for name in FLICKR]


def test_links_are_followed_and_kept(tmp_path):
    real = coco(tmp_path / "real", train2017=[1])
    (root := tmp_path / "view").mkdir()
    for name in ("annotations", "train2017"):
        (root / name).symlink_to(real / name)
    (root / "loop").symlink_to(root)
    (root / "self").symlink_to(root / "self")
    dataset = read_dataset(root / "annotations")
    assert (dataset.root, dataset.images[0].file) == (root, "train2017/000000000001.jpg")


def test_copies_of_an_image_are_reported(tmp_path):
    write(flickr(tmp_path) / "thumbnails/1_a.jpg")
    assert (
        "images in several folders, read from the first: 1 (images/1_a.jpg)"
        in read_dataset(tmp_path).problems
    )


def test_namesakes_are_told_apart_by_their_folders(tmp_path):
    names = ["cats/1.jpg", "dogs/1.jpg", "hens/1.jpg"]
    lists(flickr(tmp_path, names), train=names[:1], val=names[1:2], test=names[2:])
    (tmp_path / "images/hens/1.jpg").unlink()
    dataset = read_dataset(tmp_path)
    assert [(image.file, image.split) for image in dataset.images] == [
        ("images/cats/1.jpg", "train"),
        ("images/dogs/1.jpg", "val"),
    ]
    assert [image.id for image in dataset.missing] == ["hens/1.jpg"]


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("flickr/imagse", "imagse does not exist"),
        ("flickr/empty", "empty is not a dataset: expected .*annotations/captions_train2017.json"),
        ("flickr/images/1_a.jpg", "is not a caption file"),
        (
            "flickr/images",
            r"parent folder has Flickr8k\.token\.txt\. To use that, give .*flickr as the dataset",
        ),
        ("coco/train2017", r"parent folder has annotations/captions_train2017\.json"),
        ("photos", "photos is not a dataset"),
        (".", "several datasets"),
    ],
)
def test_a_wrong_path_is_refused(tmp_path, path, message):
    coco(tmp_path / "coco", train2017=[1])
    (flickr(tmp_path / "flickr") / "empty").mkdir()
    write(tmp_path / "photos/cat.jpg")
    with pytest.raises(InputError, match=message):
        read_dataset(tmp_path / path)


def test_a_neighbouring_dataset_is_never_read_instead(tmp_path):
    coco(tmp_path / "coco", train2017=[1])
    write(tmp_path / "text/Flickr8k.token.txt", "1_a.jpg#0\tA dog")
    dataset = read_dataset(tmp_path / "text")
    assert (dataset.root, dataset.images, len(dataset.missing)) == (tmp_path / "text", (), 1)


def test_two_datasets_in_one_folder_need_a_choice(tmp_path):
    write(flickr(tmp_path) / "images/7.jpg")
    json = karpathy(tmp_path / "dataset_flickr30k.json", {"7.jpg": "train"}, dataset="flickr30k")
    with pytest.raises(InputError, match=r"both Flickr8k\.token\.txt and dataset_flickr30k\.json"):
        read_dataset(tmp_path)
    assert read_dataset(json).name == "flickr30k"


def _coco_text(folder, caption):
    images = [{"id": n, "file_name": name} for n, name in enumerate(FLICKR)]
    annotations = [{"image_id": n, "caption": caption} for n in range(3)]
    return write(folder / "captions_train2017.json", {"images": images, "annotations": annotations})


CAPTION_FILES = {
    "coco": _coco_text,
    "flickr": lambda folder, text: write(folder / "a.token", "".join(f"{n}#0\t{text}\n" for n in FLICKR)),
    "karpathy": lambda folder, text: karpathy(
        folder / "dataset_flickr8k.json", dict(zip(FLICKR, ["train", "val", "test"], strict=True)), raw=text
    ),
    "sheet": lambda folder, text: write(
        folder / "captions.csv", "image,caption\n" + "".join(f"{n},{text}\n" for n in FLICKR)
    ),
}


@pytest.mark.parametrize("beside", CAPTION_FILES)
@pytest.mark.parametrize("form", CAPTION_FILES)
@pytest.mark.parametrize("by_file", [False, True])
def test_the_captions_that_were_named_are_read_whatever_lies_beside_them(tmp_path, form, beside, by_file):
    for name in FLICKR:
        write(tmp_path / "images" / name)
    CAPTION_FILES[beside](tmp_path / "v1", "Old words")
    file = CAPTION_FILES[form](tmp_path / "v2", "New words")
    dataset = read_dataset(file if by_file else file.parent)
    assert [[caption.text for caption in image.captions] for image in dataset.images] == [["New words"]] * 3


def test_a_neighbours_damaged_captions_are_not_opened(tmp_path):
    write(tmp_path / "holiday/beach.jpg")
    write(tmp_path / "v1/dataset_flickr8k.json", "{")
    karpathy(tmp_path / "v2/dataset_flickr8k.json", {"1_a.jpg": "train"})
    assert [image.id for image in read_dataset(tmp_path / "v2").missing] == ["1_a.jpg"]


def test_a_neighbour_is_not_preferred_for_having_its_images(tmp_path):
    write(tmp_path / "images/7.jpg")
    karpathy(tmp_path / "other/dataset_flickr30k.json", {"7.jpg": "train"}, dataset="flickr30k")
    CAPTION_FILES["flickr"](tmp_path / "mine", "A dog")
    assert [image.id for image in read_dataset(tmp_path / "mine").missing] == FLICKR


def test_a_neighbours_split_lists_go_with_its_captions(tmp_path):
    flickr(tmp_path, tokens="v1/a.token")
    flickr(tmp_path, tokens="v2/a.token")
    lists(tmp_path / "v1", train=FLICKR[:1], val=FLICKR[1:2], test=FLICKR[2:])
    assert [read_dataset(tmp_path / folder).split_name for folder in ("v1", "v2")] == ["lists", "seeded"]


@pytest.mark.parametrize("folder", [".", "caption_datasets"])
def test_karpathys_split_is_found_from_the_annotations_folder(tmp_path, folder):
    flickr(tmp_path, tokens="Flickr8k_text/Flickr8k.token.txt")
    CAPTION_FILES["karpathy"](tmp_path / folder, "A dog .")
    dataset = read_dataset(tmp_path / "Flickr8k_text")
    assert [image.split for image in dataset.images] == ["train", "val", "test"]
    assert dataset.images[0].captions[0].tokens == ("his", "dog")
    assert dataset == read_dataset(tmp_path)
