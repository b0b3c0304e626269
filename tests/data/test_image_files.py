"""Which file a caption goes to."""

import unicodedata

import pytest
from data.dataset_folders import write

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
