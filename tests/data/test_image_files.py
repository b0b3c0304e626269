"""Which file a caption goes to."""

import unicodedata

import pytest
from data.dataset_folders import drawing, write

from topicap.data.read import read_dataset
from topicap.io.errors import InputError


def read(root, files, names):
    for file in files:
        write(root / file)
    write(root / "c.csv", "image,caption\n" + "".join(f"{name},A dog runs\n" for name in names))
    return read_dataset(root)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (["a.jfif", "b.HEIF", "c.mpo"], {"a": "a.jfif", "b": "b.HEIF", "c.MPO": "c.mpo"}),
        (["1/2/3/4/5/6/a.jpg"], {"a.jpg": "1/2/3/4/5/6/a.jpg"}),
        ([decomposed := unicodedata.normalize("NFD", "été.jpg")], {"été": decomposed}),
        (["007.jpg", "08.jpg", "8.jpg"], {"7": "007.jpg", "8": "8.jpg"}),
        (["07.jpg", "007.jpg"], {"7": None}),
        (["a.png"], {"a.jpg": None}),
        (["x/a.jpg", "x/b.jpg"], {"E:/old/a.jpg": "x/a.jpg", "/home/older/b.jpg": "x/b.jpg"}),
        (["x/a.jpg", "x/b.jpg"], {"E:/all/x/a.jpg": "x/a.jpg", "E:/all/y/b.jpg": None}),
        (["a.jpg"], {"E:/x/a.jpg": None, "E:/y/a.jpg": None}),
        (["a.jpg"], {"x/a.jpg": None}),
        (["x/a.jpg", "y/a.jpg"], {"x/a": "x/a.jpg", "top/y/a.jpg": "y/a.jpg", "z/a.jpg": None}),
    ],
)
def test_each_name_finds_its_own_file_or_none(tmp_path, files, expected):
    dataset = read(tmp_path, files, expected)
    found = {image.id: image.file for image in dataset.images} | {image.id: None for image in dataset.missing}
    assert found == expected


def test_a_path_that_exists_is_not_traded_for_a_namesake(tmp_path):
    elsewhere = write(tmp_path / "elsewhere/x/a.jpg")
    assert read(tmp_path / "set", ["x/a.jpg"], [elsewhere]).images[0].file == "../elsewhere/x/a.jpg"


@pytest.mark.parametrize("own", ["a.jpe", "deep/er/still/a.jpg", "a.NEF"])
def test_a_folder_with_pictures_of_its_own_takes_none_from_beside_it(tmp_path, own):
    for beside in ("b.jpg", own.rpartition("/")[2]):
        write(tmp_path / "beside" / beside)
    dataset = read(tmp_path / "set", [own], [own.rpartition("/")[2], "b.jpg"])
    assert (dataset.root, [image.file for image in dataset.images]) == (tmp_path / "set", [own])


def test_photographs_that_no_caption_names_and_likely_matches_are_reported(tmp_path):
    dataset = read(tmp_path, ["01.jpg", "01.dng", "b.jpg", "c.cr3"], ["1"])
    assert dataset.problems[:2] == (
        "photographs left out, as no caption names them: 2 (b.jpg, c.cr3)",
        "images found under another folder or with leading zeros: 1 (1 as 01.jpg)",
    )


@pytest.mark.parametrize("path", [".", "all.tar.gz"])
def test_an_archive_must_be_unpacked(tmp_path, path):
    write(tmp_path / "all.tar.gz")
    with pytest.raises(InputError, match=r"all\.tar\.gz.* Unpack"):
        read_dataset(tmp_path / path)


def save(path, number, size=(128, 96)):
    path.parent.mkdir(exist_ok=True)
    drawing(number).resize(size).save(path)


def test_a_name_that_fits_two_different_pictures_stops_the_run(tmp_path):
    save(tmp_path / "large/a.png", 1)
    save(tmp_path / "small/a.png", 1, (64, 48))
    assert read(tmp_path, [], ["a.png"]).images[0].file == "large/a.png"
    save(tmp_path / "small/a.png", 2)
    with pytest.raises(InputError, match=r"a\.png fits different pictures: large/a\.png, small/a\.png"):
        read_dataset(tmp_path)


@pytest.mark.parametrize("other_is_present", [True, False])
def test_a_column_of_paths_wins_over_one_of_bare_names(tmp_path, other_is_present):
    write(tmp_path / "x/a.jpg")
    if other_is_present:
        write(tmp_path / "y/a.jpg")
    write(tmp_path / "c.csv", "filename,where,caption\na.jpg,x/a.jpg,From x\na.jpg,y/a.jpg,From y\n")
    dataset = read_dataset(tmp_path)
    found = {image.file: [c.text for c in image.captions] for image in dataset.images + dataset.missing}
    assert found == {"x/a.jpg": ["From x"], "y/a.jpg": ["From y"]}


def test_bare_names_stay_the_ids_where_the_paths_add_nothing(tmp_path):
    write(tmp_path / "x/a.jpg")
    write(tmp_path / "c.csv", "where,filename,caption\nx/a.jpg,a.jpg,A dog\n")
    assert read_dataset(tmp_path).images[0].id == "a.jpg"


def test_the_path_of_a_mask_does_not_win_over_the_images_name(tmp_path):
    save(tmp_path / "photos/a.png", 1)
    save(tmp_path / "masks/a.png", 2)
    write(tmp_path / "c.csv", "image,mask,caption\na.png,masks/a.png,A dog\n")
    with pytest.raises(InputError, match="fits different pictures"):
        read_dataset(tmp_path)
