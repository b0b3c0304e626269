"""Which of a folder's files give the captions."""

import pytest
from data.dataset_folders import captions_of, flickr, splits_of, write

from topicap.data.read import read_dataset
from topicap.io.errors import InputError

DOG, CATS = "A dog runs on the beach", "Two cats sleep on a sofa"
BOTH = {"a.jpg": [DOG], "b.jpg": [CATS]}


@pytest.fixture
def root(tmp_path):
    for name in BOTH:
        write(tmp_path / "set" / name)
    return tmp_path / "set"


def read(path, **options):
    return read_dataset(path, open_images=False, **options)


def test_captions_beside_the_named_folder_are_never_read(root):
    write(root.parent / "notes/old.csv", f"image,caption\na.jpg,{DOG}\n")
    with pytest.raises(InputError, match="not read from outside the folder"):
        read(root)
    write(root / "captions.csv", "\n")
    with pytest.raises(InputError, match=r"captions\.csv is empty"):
        read(root)


@pytest.mark.parametrize("sidecars", [True, False])
def test_a_folder_named_after_a_split_is_read_without_its_neighbours(tmp_path, sidecars):
    for split, text in (("train", DOG), ("test", CATS)):
        write(tmp_path / split / "1.jpg", split)
        if sidecars:
            write(tmp_path / split / "1.txt", text)
        write(tmp_path / split / "metadata.csv", f"file_name,text\n1.jpg,{text}\n")
    ((file, captions),) = captions_of(read(tmp_path / "test")).items()
    assert (file, captions) == ("test/1.jpg", [CATS])


def test_sheets_that_caption_different_pictures_are_one_dataset(root):
    write(root / "monday.csv", f"image,caption\na.jpg,{DOG}\n")
    write(root / "tuesday.json", [{"file": "b.jpg", "text": CATS}])
    write(root / "other.csv", f"image,caption\nelsewhere.jpg,{DOG}\n")
    write(root / "sizes.json", {"a.jpg": [640, 480]})
    dataset = read(root)
    assert captions_of(dataset) == BOTH and not dataset.missing
    assert dataset.problems[-1] == "tables that are not read: 2 (other.csv, sizes.json)"


def test_a_sheet_in_each_album_names_the_pictures_beside_it(tmp_path):
    for album, text in (("may", DOG), ("june", CATS)):
        write(tmp_path / album / "1.jpg", album)
        write(tmp_path / album / f"{album}.csv", f"image,caption\n1.jpg,{text}\n")
    assert captions_of(read(tmp_path)) == {"june/1.jpg": [CATS], "may/1.jpg": [DOG]}


def test_a_sheet_for_each_split_finds_its_pictures_in_the_folder_of_that_split(tmp_path):
    for split, text in (("train", DOG), ("test", CATS)):
        write(tmp_path / split / "1.jpg", split)
        write(tmp_path / f"{split}.csv", f"image,caption\n1.jpg,{text}\n")
    assert captions_of(read(tmp_path)) == {"test/1.jpg": [CATS], "train/1.jpg": [DOG]}


def test_a_table_that_names_no_present_picture_gives_way_to_text_files(root):
    write(root / "list.csv", f"url,caption\nhttps://x.example/7.jpg,{DOG}\n")
    for name, (text,) in BOTH.items():
        write(root / name.replace("jpg", "txt"), text)
    dataset = read(root)
    assert captions_of(dataset) == BOTH and "tables that are not read: 1 (list.csv)" in dataset.problems


def test_a_table_and_text_files_that_disagree_need_a_choice(root):
    sheet = write(root / "c.csv", f"image,caption\na.jpg,{DOG}\nb.jpg,{CATS}\n")
    write(root / "a.txt", DOG)
    assert captions_of(read(root)) == BOTH
    write(root / "a.txt", "A corrected caption")
    with pytest.raises(InputError, match=f"(?s){DOG}.*A corrected caption.*--caption-column txt"):
        read(root)
    assert captions_of(read(sheet)) == BOTH
    assert captions_of(read(root, caption_column=["txt"])) == {"a.jpg": ["A corrected caption"]}


def test_another_caption_file_beside_a_token_file_is_reported(tmp_path):
    write(flickr(tmp_path) / "german.txt", "1_a.jpg#0\tEin Hund\n")
    assert read(tmp_path).problems[-1] == "tables that are not read: 1 (german.txt)"


@pytest.mark.parametrize("name", ["{}.json", "{}.jpg.json", "{}.jpg.supplemental-metad.json"])
def test_a_json_file_beside_each_photograph(root, name):
    for image, (text,) in BOTH.items():
        taken = {"formatted": "Jul 14, 2017, 2:40:00 AM UTC"}
        write(root / name.format(image[0]), {"title": image, "description": text, "taken": taken})
    assert captions_of(read(root)) == BOTH


def test_a_numbered_json_file_describes_the_numbered_photograph(root):
    write(root / "a(1).jpg")
    write(root / "a.jpg.supplemental-metadata.json", {"description": DOG})
    write(root / "a.jpg.supplemental-metadata(1).json", {"description": CATS})
    assert captions_of(read(root)) == {"a(1).jpg": [CATS], "a.jpg": [DOG]}


@pytest.mark.parametrize(("images", "captions"), [("val.txt", "val.en"), ("images.txt", "captions.txt")])
def test_line_aligned_files(root, images, captions):
    write(root / images, "b.jpg\na.jpg\n")
    write(root / captions, f"{CATS}\n{DOG}\n")
    dataset = read(root)
    assert captions_of(dataset) == BOTH and dataset.split_name == "seeded"
    write(root / captions, f"{DOG}\n")
    with pytest.raises(InputError, match=f"{captions} has 1 lines, and {images} lists 2 images"):
        read(root)


def test_line_aligned_files_give_their_split_and_two_languages_need_a_choice(root):
    for split, (image, (text,)) in zip(["train", "test"], BOTH.items(), strict=True):
        write(root / f"{split}_images.txt", image)
        write(root / f"{split}.en", text)
        write(root / f"{split}.de", f"Ein Bild namens {split}")
    with pytest.raises(InputError, match="could be in any of de, en"):
        read(root)
    dataset = read(root, caption_column=["en"])
    assert captions_of(dataset) == BOTH and splits_of(dataset) == {"a.jpg": "train", "b.jpg": "test"}


@pytest.mark.parametrize(
    ("image", "text"),
    [
        ("images/{}.jpg", "captions/{}.txt"),
        ("{}.jpg", "captions/{}.jpg.txt"),
        ("images/birds/{}.jpg", "text/birds/{}.txt"),
        ("part1/images/{}.jpg", "part1/descriptions/{}.txt"),
    ],
)
def test_text_files_may_lie_in_a_folder_of_their_own(tmp_path, image, text):
    captions = {"dog": "dog, beach, running, no people", "cats": CATS}  # the first looks like a sheet's line
    for name, caption in captions.items():
        write(tmp_path / image.format(name))
        write(tmp_path / text.format(name), caption)
        write(tmp_path / f"labels/{name}.txt", "0 0.5 0.5 0.1 0.2")
    assert captions_of(read(tmp_path)) == {image.format(name): [text] for name, text in captions.items()}


def test_folders_of_text_files_give_the_split(tmp_path):
    for split, text in (("train", DOG), ("val", DOG), ("test", CATS)):
        write(tmp_path / f"images/{split}/1.jpg", split)
        write(tmp_path / f"captions/{split}/1.txt", text)
    dataset = read(tmp_path)
    assert splits_of(dataset) == {f"images/{split}/1.jpg": split for split in ("train", "val", "test")}
    assert captions_of(dataset)["images/test/1.jpg"] == [CATS]


def test_the_user_chooses_among_folders_of_text_files_and_of_images(tmp_path):
    for file, text in {"may/1.jpg": "", "june/1.jpg": "", "first/1.txt": DOG, "second/1.txt": CATS}.items():
        write(tmp_path / file, text)
    with pytest.raises(InputError, match=r"june/1\.jpg, may/1\.jpg.*--image-column"):
        read(tmp_path)
    with pytest.raises(InputError, match=f"(?s)first +{DOG}.*second +{CATS}.*--caption-column"):
        read(tmp_path, image_column="may")
    assert captions_of(read(tmp_path, image_column="may", caption_column=["second"])) == {"may/1.jpg": [CATS]}


def test_a_folder_of_text_files_beside_a_table_is_listed_as_not_read(root):
    write(root / "c.csv", f"image,caption\na.jpg,{DOG}\nb.jpg,{CATS}\n")
    write(root / "ocr/a.txt", "No dogs on the beach")
    dataset = read(root)
    assert captions_of(dataset) == BOTH
    assert "text files in other folders that are not read: 1 (ocr/a.txt)" in dataset.problems


def test_a_failed_download_is_counted_and_is_not_a_missing_image(root):
    lines = [f"{key},https://a.invalid/?id={key},{DOG}\n" for key in ("a", "b", "failed", "deleted")]
    write(root / "list.csv", "".join(["image_id,url,caption\n", *lines]))
    assert len(read(root).missing) == 2
    for key in ("a", "b", "deleted"):
        write(root / f"{key}.txt", DOG)
    dataset = read(root)
    assert [image.id for image in dataset.missing] == ["deleted"]
    assert "names left out, as they have neither a picture nor a text file: 1 (failed)" in dataset.problems


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (f"File Name     : a.jpg\nDescription   : {DOG}\nImage Size    : 8x8\n", [DOG]),
        (f"Subject: {DOG}\nMood: calm\n", [f"Subject: {DOG} Mood: calm"]),
        (f"Photo: {DOG}\nPhoto: {CATS}\n", [f"Photo: {DOG}", f"Photo: {CATS}"]),
    ],
)
def test_a_text_files_labelled_lines_are_not_a_caption_each(root, content, expected):
    write(root / "a.txt", content)
    assert captions_of(read(root)) == {"a.jpg": expected}
