"""What counts as a caption's text."""

import pytest
from data.dataset_folders import captions_of, write

from topicap.data.captions import MAX_CHARACTERS, caption_text
from topicap.data.read import read_dataset


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<p>A <b>wet</b> dog.</p><p>It&nbsp;runs &amp; barks.</p>", "A wet dog. It runs & barks."),
        ('<span style="x">A dog</span><br>runs<style>p {}</style>', "A dog runs"),
        ("&lt;p&gt;Salt &amp;amp; sun&lt;/p&gt;", "Salt & sun"),
        ("A caf&#233;", "A café"),
        ("A nodule of <num> mm<br>on the left", "A nodule of <num> mm on the left"),
        ("<START> a dog <end>", "a dog"),
        ("startseq a dog endseq", "a dog"),
        ("<sos> a dog <eos> <pad>", "a dog"),
        ("SONY DSC   ", ""),
        ("OLYMPUS DIGITAL CAMERA", ""),
        (r"DCIM\100GOPRO\GOPR0042.JPG", ""),
    ],
)
def test_markup_and_stock_descriptions_are_removed(text, expected):
    assert caption_text(text) == expected


@pytest.mark.parametrize(
    "text",
    ["I <3 cats", "a < b and c > d", "<PERSON> at the R&D  lab", "A Sony digital camera", "The start [1] "],
)
def test_other_text_is_left_exactly_as_it_is(text):
    assert caption_text(text) == text


def read(root, *captions):
    write(root / "c.json", {write(root / f"{n}.jpg").name: text for n, text in enumerate(captions)})
    return read_dataset(root, open_images=False)


def test_what_is_removed_is_counted(tmp_path):
    dataset = read(tmp_path, "<p>A dog runs</p>", "SAMSUNG CSC")
    assert captions_of(dataset) == {"0.jpg": ["A dog runs"], "1.jpg": []}
    assert dataset.problems[-2:] == (
        "captions from which HTML or tokens such as <start> were removed: 1 (0.jpg)",
        "cameras' stock descriptions left out: 1 (1.jpg)",
    )


def test_published_captions_keep_their_entities(tmp_path):
    write(tmp_path / "Flickr8k.token.txt", "a.jpg#0\tSalt &amp; sun")
    assert read_dataset(tmp_path).missing[0].captions[0].text == "Salt &amp; sun"


def test_descriptions_of_several_hundred_words_are_ordinary(tmp_path):
    text = "A grey wall fills the view. " * 150 + "The end."
    dataset = read(tmp_path, text, text, text)
    assert captions_of(dataset)["0.jpg"] == [text] and not dataset.problems


def test_a_caption_over_the_limit_is_cut_between_words_and_an_outlier_is_counted(tmp_path):
    dataset = read(tmp_path, "lengthy " * 2000, "long " * 600, *["A dog runs"] * 3)
    cut, outlier = (image.captions[0] for image in dataset.images[:2])
    assert set(cut.tokens) == {"lengthy"} and MAX_CHARACTERS - 8 < len(cut.text) <= MAX_CHARACTERS
    assert len(outlier.tokens) == 600
    assert [line.rpartition(": ")[2] for line in dataset.problems] == ["1 (0.jpg)", "1 (1.jpg)"]


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("A dog runs.\nA wet dog plays.\n\n", 2),
        ("A dog runs.\n\nThe sky is grey.\nIt may rain.", 1),
        ("Subject:\nA dog that runs along the beach.", 1),
        ("A brown dog with a red collar runs along the wet sand of a wide\nbeach at low tide.", 1),
    ],
)
def test_a_text_file_of_paragraphs_is_one_caption(tmp_path, text, count):
    write(tmp_path / "a.jpg")
    write(tmp_path / "a.txt", text)
    captions = captions_of(read_dataset(tmp_path, open_images=False))["a.jpg"]
    assert len(captions) == count and " ".join(captions).split() == text.split()


def test_a_line_break_written_with_a_backslash_is_a_space():
    assert caption_text("<p>A mug.</p>\n\\n\n\\nIt is red.\\n\\nwashable") == "A mug. It is red. washable"
    assert caption_text(r"The flux of $\nu_e$ and \nabla f") == r"The flux of $\nu_e$ and \nabla f"
