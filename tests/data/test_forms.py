import pytest
from data.dataset_folders import FLICKR, coco, edit, flickr, karpathy, lists, splits_of, write

from topicap.data.dataset import Caption, Image
from topicap.data.read import read_dataset
from topicap.io.errors import InputError

TRAIN = "annotations/captions_train2017.json"
THREE_WAYS = dict(zip(FLICKR, ["restval", "val", "test"], strict=True))


@pytest.mark.parametrize(
    ("year", "file"), [(2014, "val2014/COCO_val2014_000000000003.jpg"), (2017, "val2017/000000000003.jpg")]
)
def test_coco(tmp_path, year, file):
    coco(tmp_path, **{f"train{year}": [10, 2], f"val{year}": [3]})
    dataset = read_dataset(lists(tmp_path, train=[10], val=[2], test=[3]))
    assert (dataset.name, dataset.problems) == ("coco", ())
    assert [image.id for image in dataset.images] == [2, 3, 10]
    assert dataset.images[1] == Image(3, file, "test", (Caption("Image 3.", ("image", "3")),))


def test_both_releases_of_coco_are_read_once(tmp_path):
    dataset = read_dataset(coco(tmp_path, train2014=[1], val2014=[2], train2017=[2], val2017=[1]))
    assert [(image.file[:9], len(image.captions)) for image in dataset.images] == [
        ("train2014", 1),
        ("val2014/C", 1),
    ]


def test_only_coco_is_called_coco(tmp_path):
    coco(tmp_path, train2017=[1])
    edit(tmp_path / TRAIN, lambda d: d["images"][0].update(file_name="cat.jpg"))
    assert read_dataset(tmp_path).name == "coco-format"
    edit(tmp_path / TRAIN, lambda d: d.update(info={"synthetic": True}))
    assert read_dataset(tmp_path).name == "synthetic"


def test_test_captions_make_the_annotation_files_a_split(tmp_path):
    dataset = read_dataset(coco(tmp_path, train2017=[1], val2017=[2], test2017=[3]))
    assert (dataset.split_name, splits_of(dataset)) == ("lists", {1: "train", 2: "val", 3: "test"})


def test_oddities_are_reported(tmp_path):
    lists(coco(tmp_path, train2017=[1, 2, 3, 4]), train=[1, 2, 8], val=[3])
    (tmp_path / "train2017/000000000003.jpg").unlink()
    captions = [("1", "Kept"), (1.0, None), (2, " . "), (9, "Stray")]
    edit(
        tmp_path / TRAIN, lambda d: d.update(annotations=[{"image_id": n, "caption": c} for n, c in captions])
    )
    dataset = read_dataset(tmp_path)
    assert [image.captions for image in dataset.images] == [(Caption("Kept", ("kept",)),), ()]
    assert dataset.missing == (Image(3, "train2017/000000000003.jpg", "val", ()),)
    assert dataset.all_problems == (
        "missing images: 1 (train2017/000000000003.jpg)",
        "captioned names left out, as they are in no split: 1 (000000000004.jpg)",
        "names in a split left out, as the annotations lack them: 1 (8)",
        "empty captions left out: 2 (000000000001.jpg, 000000000002.jpg)",
        "images with no caption: 1 (train2017/000000000002.jpg)",
        "splits with no images: 2 (test, val)",
        'captions left out, as their image_id is not under "images": 1 (9)',
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.pop("annotations"), 'a list under "annotations"'),
        (lambda d: d["annotations"][1].pop("caption"), r'annotations\[1\] has no "caption"'),
        (lambda d: d["annotations"][0].update(caption=["a"]), "must be text"),
        (lambda d: d["images"][0].update(id=1.5), "must be a whole number"),
        (lambda d: d["images"].append("a.jpg"), r"images\[2\] has 'a.jpg' where an object"),
        (lambda d: d["images"][1].update(id=1), "the id 1 is given to"),
        (lambda d: d["images"][1].update(file_name="000000000001.jpg"), "1 and 2 have one file"),
        (lambda d: d.update(images=[]), "describes no images"),
    ],
)
def test_bad_coco_annotations(tmp_path, change, message):
    edit(coco(tmp_path, train2017=[1, 2]) / TRAIN, change)
    with pytest.raises(InputError, match=rf"captions_train2017\.json.*{message}"):
        read_dataset(tmp_path)


def test_an_image_in_two_annotation_files(tmp_path):
    with pytest.raises(InputError, match="image 1 is also in the annotations of train2017"):
        read_dataset(coco(tmp_path, train2017=[1], val2017=[1]))


def test_token_files_have_no_quoting(tmp_path):
    lines = ['1_a.jpg#0\t"Rex" , #1 dog', "", "1_a.jpg#1\tA cat\tnote", "1_a.jpg#1\tA cat\tnote"]
    write(flickr(tmp_path) / "Flickr8k.token.txt", "\r\n".join(lines))
    write(tmp_path / "Flickr8k.lemma.token.txt", "1_a.jpg#0\tlemmas")
    dataset = read_dataset(tmp_path)
    assert [caption.text for caption in dataset.images[0].captions] == ['"Rex" , #1 dog', "A cat\tnote"]
    assert dataset.problems[-2:] == (
        "repeated lines left out: 1 (1_a.jpg#1)",
        "captions that hold a tab, perhaps before an extra column: 1 (1_a.jpg#1)",
    )


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("Flickr8k.token.txt", "flickr8k"),
        ("results_20130124.token", "flickr30k"),
        ("my.token", "flickr-format"),
    ],
)
def test_token_files_name_their_dataset(tmp_path, file, name):
    assert read_dataset(flickr(tmp_path, tokens=file)).name == name


def test_a_bad_line_is_named(tmp_path):
    write(flickr(tmp_path) / "Flickr8k.token.txt", "1_a.jpg#0\tA dog\n2_b.jpg,A cat\n")
    with pytest.raises(InputError, match=r"token\.txt, line 2: .* found '2_b.jpg,A cat'"):
        read_dataset(tmp_path)


def test_flickr8ks_bogus_name_is_not_a_missing_image(tmp_path):
    flickr(tmp_path, [*FLICKR, "4_d.jpg.1"])
    (tmp_path / "images/4_d.jpg.1").unlink()
    dataset = read_dataset(tmp_path)
    assert (len(dataset.images), dataset.missing) == (3, ())
    assert "4_d.jpg.1" in dataset.problems[0]


def test_karpathys_json_without_filepath_or_cocoid(tmp_path):
    (flickr(tmp_path) / "Flickr8k.token.txt").unlink()
    karpathy(tmp_path / "dataset_flickr8k.json", THREE_WAYS)
    karpathy(tmp_path / "dataset_flickr30k.json", {"7.jpg": "train"}, dataset="flickr30k")
    write(tmp_path / "dataset_info.json", {"images": 3})
    dataset = read_dataset(tmp_path)
    assert (dataset.name, dataset.problems) == ("flickr8k", ())
    assert dataset.images[0] == Image(
        "1_a.jpg", "images/1_a.jpg", "train", (Caption("A dog .", ("his", "dog")),), imgid=0
    )


def test_karpathys_json_elsewhere_captions_a_folder_of_2017_images(tmp_path):
    write(tmp_path / "coco/train2017/000000000042.jpg")
    json = karpathy(tmp_path / "a/b/mine.json", {"COCO_val2014_000000000042.jpg": "test"}, dataset="coco")
    (image,) = read_dataset(tmp_path / "coco", json).images
    assert (image.id, image.file, image.split) == (42, "train2017/000000000042.jpg", "test")


@pytest.mark.parametrize(("raw", "tokens"), [("A dog.", ("his", "dog")), ("Before an edit", ("a", "dog"))])
def test_his_tokens_are_taken_only_for_his_captions(tmp_path, raw, tokens):
    karpathy(flickr(tmp_path) / "dataset_flickr8k.json", THREE_WAYS, raw=raw)
    dataset = read_dataset(tmp_path)
    assert dataset.images[0].captions == (Caption("A dog .", tokens),)
    assert list(splits_of(dataset).values()) == ["train", "val", "test"]


def test_given_tokens_lose_their_capitals(tmp_path):
    karpathy(tmp_path / "dataset.json", THREE_WAYS, tokens=("A", "T-shirt"), dataset="mine")
    assert read_dataset(tmp_path).missing[0].captions[0].tokens == ("a", "t-shirt")


@pytest.mark.parametrize(
    ("file", "text", "tokens"),
    [
        ("Flickr8k.token.txt", "A red/white flag", "a redwhite flag"),
        ("mine.token.txt", "A red/white flag", "a red/white flag"),
        ("Flickr8k.token.txt", "小狗在草地上", "小狗 在 草地 上"),
    ],
)
def test_only_the_published_english_captions_keep_the_papers_tokens(tmp_path, file, text, tokens):
    write(tmp_path / file, f"1_a.jpg#0\t{text}")
    assert read_dataset(tmp_path).missing[0].captions[0].tokens == tuple(tokens.split())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d["images"][1].update(split="holdout"), r"images\[1\] has \"split\": 'holdout'"),
        (lambda d: d["images"][1].update(filename="1_a.jpg"), "1_a.jpg is in two splits, train and val"),
        (lambda d: d["images"].append(d["images"][0]), "twice"),
        (lambda d: d["images"][0]["sentences"][0].update(tokens=[1]), "must all be text"),
        (lambda d: d["images"][0].pop("sentences"), 'has no "sentences"'),
    ],
)
def test_bad_karpathy_json(tmp_path, change, message):
    edit(karpathy(tmp_path / "dataset_flickr8k.json", THREE_WAYS), change)
    with pytest.raises(InputError, match=rf"dataset_flickr8k\.json.*{message}"):
        read_dataset(tmp_path)
