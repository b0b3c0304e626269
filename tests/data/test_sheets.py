"""Delimited text is read as the csv module wrote it, and every line is either read or counted."""

import csv
import random

import pytest
from data.dataset_folders import captions_of, write

from topicap.data.formats import own
from topicap.data.read import read_dataset
from topicap.data.source import Reading

PIECES = [
    "dog",
    "a wet cat",
    "é",
    "猫",
    '"',
    '""',
    "'",
    ",",
    ";",
    "|",
    "\t",
    "\n",
    "\n\n",
    " ",
    "#",
    "x.jpg",
    ":",
]


def random_table(draw):
    """Return the lines of a table with a column of images, in which any other cell may hold anything."""
    header = draw.choice([["image", "caption"], ["Bild", "Satz"]]) + ["extra", "more"][: draw.randrange(3)]
    lines = []
    for number in range(draw.randint(1, 6)):
        cells = ["".join(draw.choices(PIECES, k=draw.randrange(7))).strip() for _ in header[1:]]
        lines.append([f"{number}.png", *cells])
    order = draw.sample(range(len(header)), len(header))
    return [[line[index] for index in order] for line in [header, *lines]]


@pytest.mark.parametrize("separator", [",", ";", "\t", "|"])
def test_random_tables_are_read_back_exactly(tmp_path, separator):
    draw, path = random.Random(separator), tmp_path / "table.csv"
    for _ in range(100):
        header, *lines = random_table(draw)
        with path.open("w", encoding="utf-8", newline="") as file:
            quoting = draw.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
            ending = draw.choice(["\n", "\r\n"])
            csv.writer(file, delimiter=separator, quoting=quoting, lineterminator=ending).writerows(
                [header, *lines]
            )
        records = [record for _, record in own.read_records(path, Reading(encoding="utf-8"))]
        expected = [{name: cell or None for name, cell in zip(header, line, strict=True)} for line in lines]
        assert records == expected, path.read_text(encoding="utf-8")


@pytest.fixture
def read(tmp_path):
    def read(content, name="c.csv"):
        for image in ("a.jpg", "b.jpg", "c.jpg"):
            write(tmp_path / image)
        write(tmp_path / name, content)
        return read_dataset(tmp_path, open_images=False)

    return read


def test_a_caption_may_start_with_a_hash_and_a_comment_is_counted(read):
    dataset = read("The first of them\ta\n#2 on the left side\tb\n# checked in May\n", "c.tsv")
    assert captions_of(dataset) == {"a.jpg": ["The first of them"], "b.jpg": ["#2 on the left side"]}
    assert "lines of c.tsv left out, as they name no image: 1 (line 3)" in dataset.problems


def test_stray_quotes_in_unquoted_text_do_not_join_lines(read):
    dataset = read('a.jpg\t"Go, says the sign\nb.jpg\tA cat in a box\nc.jpg\tA nail of 2"\n', "c.tsv")
    assert list(captions_of(dataset).values()) == [
        ['"Go, says the sign'],
        ["A cat in a box"],
        ['A nail of 2"'],
    ]


def test_a_first_line_whose_image_is_missing_is_not_taken_for_a_header(read):
    dataset = read(
        "gone\tA dog runs along the beach\na\tA cat sleeps on a sofa\nb\tA hen in a yard\n", "c.tsv"
    )
    assert [image.id for image in dataset.missing] == ["gone"]


@pytest.mark.parametrize("header", ["sku,image,description", "Nummer,Bild,Satz"])
def test_lines_without_an_image_are_counted(read, header):
    dataset = read(f"{header}\n1,,Not yet photographed\n2,a.jpg,A towel with stripes\n3,,\n")
    assert captions_of(dataset) == {"a.jpg": ["A towel with stripes"]}
    assert "lines of c.csv left out, as they name no image: 2 (line 2, line 4)" in dataset.problems


@pytest.mark.parametrize(
    "cell",
    [
        "a.jpg, b.jpg",
        "a.jpg|b.jpg",
        "a.jpg\nb.jpg",
        "https://s.example/w_1,h_2/a.jpg?v=1,https://s.example/b.jpg",
    ],
)
def test_a_cell_may_list_several_images(read, cell):
    dataset = read(f'Images,Description\n"{cell}",A towel with stripes\nc.jpg,A plain blue mug\n')
    towel = ["A towel with stripes"]
    assert captions_of(dataset) == {"a.jpg": towel, "b.jpg": towel, "c.jpg": ["A plain blue mug"]}


def test_line_breaks_and_bars_in_cells_do_not_cost_the_header(read):
    lines = [f'{n},"A towel in size {n}.\nIt dries fast.",/{n}.jpg,"size=S|M"\n' for n in "ab"]
    dataset = read("".join(["sku,description,base_image,options\n", *lines]))
    assert captions_of(dataset) == {f"{n}.jpg": [f"A towel in size {n}.\nIt dries fast."] for n in "ab"}
