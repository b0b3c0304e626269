"""Splitting by picture: copies and groups stay together, and names do not matter."""

import json
import shutil
from collections import Counter
from io import BytesIO

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from data.dataset_folders import drawing, flickr, lists, write
from PIL import ExifTags, Image, ImageDraw

from topicap.data import pictures
from topicap.data.pictures import file_signatures, find_copies, signature_of
from topicap.data.read import read_dataset
from topicap.data.trained_on import Picture, write_trained_on
from topicap.io.errors import InputError

SHARES = {"val_share": 0.2, "test_share": 0.2}
COUNT = 30


def sheet(root, lines, header="image,caption"):
    write(root / "captions.csv", "\n".join([header, *lines]) + "\n")
    return root


def photos(root, names):
    root.mkdir(exist_ok=True)
    for number, name in enumerate(names):
        drawing(number).save(root / name)
    return root


def splits_by_caption(root, **options):
    """Return the set of splits that hold each caption."""
    found = {}
    for image in read_dataset(root, **SHARES | options).images:
        found.setdefault(image.captions[0].text, set()).add(image.split)
    return found


def assert_together(found):
    assert len(found) == COUNT and all(len(splits) == 1 for splits in found.values())
    assert set.union(*found.values()) == {"train", "val", "test"}


def save_turned(picture, path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    picture.transpose(Image.Transpose.ROTATE_90).save(path, "JPEG", exif=exif)


COPIES = {
    "exact": lambda picture, path: picture.save(path, "PNG"),
    "re-encoded": lambda picture, path: picture.save(path, "JPEG", quality=60),
    "smaller": lambda picture, path: picture.resize((96, 72)).save(path, "JPEG"),
    "stretched": lambda picture, path: picture.resize((224, 224)).save(path, "WEBP"),
    "turned by its tag": save_turned,
}


@pytest.mark.parametrize("kind", COPIES)
def test_copies_share_a_split(tmp_path, kind):
    photos(tmp_path, [f"{n}.png" for n in range(COUNT)])
    for n in range(COUNT):
        COPIES[kind](drawing(n), tmp_path / f"copy{n}.jpg")
    sheet(tmp_path, [f"{name},Thing {n} here" for n in range(COUNT) for name in (f"{n}.png", f"copy{n}.jpg")])
    assert_together(splits_by_caption(tmp_path))


def test_one_shape_in_two_colours_and_blank_pictures_are_not_copies():
    shirts = [Image.new("RGB", (64, 64), "white") for _ in range(2)]
    for shirt, colour in zip(shirts, [(180, 0, 0), (0, 92, 0)], strict=True):  # equally bright in grey
        ImageDraw.Draw(shirt).polygon([(5, 9), (60, 14), (45, 58), (12, 50)], colour)
    blanks = [Image.new("RGB", (8, 8), (level,) * 3) for level in (10, 11, 10)]
    assert find_copies([*map(signature_of, shirts + blanks), "", ""]) == [(2, 4)]


def test_more_copies_than_neighbours_are_all_connected():
    sizes = [(128 + 3 * n, 96 + n) for n in range(3 * pictures.NEIGHBOURS)]
    signatures = [signature_of(drawing(number).resize(size)) for size in sizes for number in (0, 1)]
    assert len(set(signatures)) > 2 * pictures.NEIGHBOURS
    groups = pictures.connected(len(signatures), find_copies(signatures))
    assert groups == [list(range(start, len(signatures), 2)) for start in (0, 1)]


def test_renaming_renumbering_and_re_exporting_move_no_picture(tmp_path):
    numbers = range(60)
    first = photos(tmp_path / "first", [f"{n}.png" for n in numbers])
    expected = splits_by_caption(sheet(first, [f"{n}.png,Thing {n} here" for n in numbers]))
    kept = numbers[:4:-1]  # in another order, and without five of them
    expected = {text: expected[text] for text in (f"Thing {n} here" for n in kept)}

    (coco := tmp_path / "coco").mkdir()
    for at, n in enumerate(kept):
        drawing(n).save(coco / f"IMG_{at}.bmp")
    images = [{"id": at, "file_name": f"IMG_{at}.bmp"} for at in range(len(kept))]
    notes = [{"image_id": at, "caption": f"Thing {n} here"} for at, n in enumerate(kept)]
    write(coco / "captions.json", {"images": images, "annotations": notes})
    assert splits_by_caption(coco) == expected

    (parquet := tmp_path / "parquet").mkdir()
    embedded = [{"bytes": (first / f"{n}.png").read_bytes(), "path": None} for n in kept]
    pq.write_table(pa.table({"image": embedded, "caption": list(expected)}), parquet / "data.parquet")
    assert splits_by_caption(parquet) == expected
    assert splits_by_caption(parquet, seed=1) != expected


def test_a_seeded_split_has_about_its_shares(tmp_path):
    dataset = read_dataset(flickr(tmp_path, [f"{n}.jpg" for n in range(2000)]), val_share=0.1, test_share=0.2)
    sizes = Counter(image.split for image in dataset.images)
    assert sizes == pytest.approx({"train": 1400, "val": 200, "test": 400}, rel=0.15)


def test_pictures_with_one_outline_are_still_spread_over_the_splits(tmp_path):
    for n in range(100):
        Image.new("RGB", (8, 8), (n, 0, 0)).save(tmp_path / f"{n}.png")
    found = splits_by_caption(sheet(tmp_path, [f"{n}.png,Thing {n} here" for n in range(100)]))
    assert min(Counter(split for (split,) in found.values()).values()) >= 10


@pytest.mark.parametrize("seed", range(5))
def test_three_pictures_fill_all_three_splits(tmp_path, seed):
    names = ["a.png", "b.png", "c.png"]
    dataset = read_dataset(sheet(photos(tmp_path, names), [f"{name},A thing" for name in names]), seed=seed)
    assert {image.split for image in dataset.images} == {"train", "val", "test"}


def test_shares_must_leave_images_to_train_on(tmp_path):
    with pytest.raises(InputError, match="less than 1"):
        read_dataset(flickr(tmp_path), val_share=0.5, test_share=0.5)


@pytest.fixture
def views(tmp_path):
    """Two different pictures of each product."""
    return photos(tmp_path, [f"{n}-{view}.png" for n in range(COUNT) for view in "ab"])


def test_the_pictures_of_one_record_share_a_split(views):
    records = [{"images": [f"{n}-a.png", f"{n}-b.png"], "caption": f"Thing {n} here"} for n in range(COUNT)]
    write(views / "captions.jsonl", "\n".join(map(json.dumps, records)))
    assert_together(splits_by_caption(views))


def test_the_pictures_of_one_text_file_share_a_split(tmp_path):
    photos(tmp_path, [f"{n}.{suffix}" for n in range(COUNT) for suffix in ("png", "jpg")])
    for n in range(COUNT):
        write(tmp_path / f"{n}.txt", f"A picture of thing {n}")
    assert_together(splits_by_caption(tmp_path))


def test_the_group_column_keeps_pictures_together_however_its_values_are_typed(views):
    lines = [
        f"{n}-{view}.png,Thing {n} here,{sku}"
        for n in range(COUNT)
        for view, sku in zip("ab", (n, f" {n}.0"), strict=True)
    ]
    sheet(views, lines, "image,caption,SKU")
    assert any(len(splits) > 1 for splits in splits_by_caption(views).values())
    assert_together(splits_by_caption(views, group_column="sku"))
    with pytest.raises(InputError, match=r"(?s)there is no column 'skew'.*--group-column"):
        read_dataset(views, group_column="skew")


def test_the_group_column_may_be_a_key_of_cocos_images(views):
    images = [{"id": n, "file_name": f"{n // 2}-{'ab'[n % 2]}.png", "sku": n // 2} for n in range(2 * COUNT)]
    notes = [{"image_id": n, "caption": f"Thing {n // 2} here"} for n in range(2 * COUNT)]
    write(views / "captions.json", {"images": images, "annotations": notes})
    assert_together(splits_by_caption(views, group_column="sku"))
    with pytest.raises(InputError, match="gives no image a value under 'skew'"):
        read_dataset(views, group_column="skew")


def test_an_empty_group_cell_ties_nothing_together(views):
    lines = [f"{n}-a.png,Thing {n} here,{['', 'NA'][n % 2] if n else 'x'}" for n in range(COUNT)]
    sheet(views, lines, "image,caption,sku")
    assert splits_by_caption(views, group_column="sku") == splits_by_caption(views)


def test_an_own_split_drops_and_counts_what_would_give_a_held_out_picture_away(tmp_path):
    photos(tmp_path, ["train.png", "val.png", "test.png", "side.png"])
    drawing(1).resize((100, 75)).save(tmp_path / "val-copy.jpg")
    shutil.copy(tmp_path / "test.png", tmp_path / "test-copy.png")
    lines = ["train.png,A cup,train,1", "val.png,A jug,val,2", "test.png,A pot,test,3"]
    lines += ["val-copy.jpg,A jug,train,4", "test-copy.png,A pot,val,5", "side.png,A pot,train,3"]
    dataset = read_dataset(sheet(tmp_path, lines, "image,caption,split,sku"), group_column="sku")
    assert {image.file: image.split for image in dataset.images} == {
        "train.png": "train",
        "val.png": "val",
        "test.png": "test",
    }
    assert {image.file for image in dataset.dropped} == {"val-copy.jpg", "test-copy.png", "side.png"}
    (problem,) = dataset.problems
    assert problem.startswith("images dropped") and ": 3 (side.png for test.png in test" in problem


def test_a_completed_split_keeps_copies_together(tmp_path):
    photos(tmp_path, [f"{n}.png" for n in range(COUNT)])
    for n in range(1, COUNT):
        drawing(n).save(tmp_path / f"{n}.jpg")
    lines = [f"{n}.{suffix},Thing {n} here,train" for n in range(1, COUNT) for suffix in ("png", "jpg")]
    sheet(tmp_path, ["0.png,Thing 0 here,test", *lines], "image,caption,split")
    assert_together(splits_by_caption(tmp_path))
    assert read_dataset(tmp_path).dropped == ()


def test_held_out_splits_keep_their_sizes_when_seen_pictures_return_to_training(tmp_path):
    names = [f"{n}.png" for n in range(100)]
    root = sheet(photos(tmp_path / "photos", names), [f"{name},A thing" for name in names])
    earlier = read_dataset(root, seed=1, **SHARES)
    seen = {image.id: image for image in earlier.images if image.split == "train" and image.id < "6"}
    write(tmp_path / "model/model.json", {})
    write_trained_on(tmp_path / "model", [Picture("", image.signature, "") for image in seen.values()])

    plain, kept = (
        read_dataset(root, **SHARES, keep_in_training=k).images for k in (None, [tmp_path / "model"])
    )
    assert {image.split for image in plain if image.id in seen} == {"train", "val", "test"}
    assert {image.split for image in kept if image.id in seen} == {"train"}
    assert Counter(image.split for image in kept) == Counter(image.split for image in plain)


def test_pictures_that_differ_in_a_small_detail_can_be_told_apart(tmp_path):
    for n in range(COUNT):
        ImageDraw.Draw(picture := drawing(0)).rectangle([4 * n, 40, 4 * n + 3, 43], "white")
        picture.save(tmp_path / f"{n}.png")
        picture.save(tmp_path / f"{n}.bmp")
    sheet(tmp_path, [f"{n}.{suffix},Thing {n} here" for n in range(COUNT) for suffix in ("png", "bmp")])
    assert any("dataset.near_copies" in problem for problem in read_dataset(tmp_path).problems)
    assert_together(splits_by_caption(tmp_path, near_copies=False))


def test_a_published_split_keeps_its_copies(tmp_path):
    names = [f"{n}.jpg" for n in range(8000)]
    flickr(tmp_path, [names[0], names[6000], names[7000]])
    for name in (names[0], names[7000]):
        drawing(0).save(tmp_path / "images" / name)
    lists(tmp_path, train=names[:6000], dev=names[6000:7000], test=names[7000:])
    dataset = read_dataset(tmp_path)
    assert (dataset.split_name, len(dataset.images), dataset.dropped) == ("official", 3, ())
    lists(tmp_path, train=names[:5999])
    assert [image.id for image in read_dataset(tmp_path).dropped] == [names[0]]


def test_a_picture_is_opened_once_whatever_it_is_called(tmp_path, monkeypatch):
    root = photos(tmp_path / "photos", ["a.png"])
    first = file_signatures(root, ["a.png"], tmp_path / "memory")
    (root / "a.png").rename(root / "b.png")
    monkeypatch.setattr(pictures, "open_image", None)
    assert file_signatures(root, ["b.png"], tmp_path / "memory") == first != [""]


def test_a_shops_look_alike_products_stay_apart_and_their_thumbnails_are_found(real_data):
    originals = [Image.open(file).convert("RGB") for file in sorted(real_data.glob("shop/*/*.jpg"))]
    thumbnails = []
    for picture in originals:
        picture.resize((picture.width // 3, picture.height // 3)).save(saved := BytesIO(), "JPEG", quality=70)
        thumbnails.append(Image.open(saved))
    pairs = find_copies(list(map(signature_of, originals + thumbnails)))
    assert pairs == [(n, n + 130) for n in range(130)]
