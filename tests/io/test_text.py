import pytest

from topicap.io.errors import InputError
from topicap.io.text import read_json, read_text


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_text_is_the_same_however_it_was_saved(tmp_path, encoding, line_end):
    (path := tmp_path / "a.txt").write_bytes(f"a café{line_end}“two”{line_end}".encode(encoding))
    assert read_text(path) == "a café\n“two”\n"


def test_an_english_sheet_with_a_few_accents_and_curly_quotes_is_windows_1252(tmp_path):
    captions = ["A dog runs", "A man\u2019s hat in a café", "Two cats sleep"] * 10
    text = "image,caption\n" + "".join(f"img{n}.jpg,{caption}\n" for n, caption in enumerate(captions))
    (path := tmp_path / "captions.csv").write_bytes(text.encode("cp1252"))
    assert read_text(path) == text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b" \n", " is empty"),
        (b'{"a": [1,\n2', ", line 2.*ends too soon"),
        (b'{"a": "cu', ", line 1.*ends too soon"),
        (b'{"a":\n\n oops}', ", line 3, column 2: not valid JSON"),
        (b"[1,\n2]\0\0\0", " is damaged, or is not text"),
    ],
)
def test_a_bad_file_is_named_with_its_line_and_cause(tmp_path, content, message):
    (path := tmp_path / "a.json").write_bytes(content)
    with pytest.raises(InputError, match=rf"a\.json{message}"):
        read_json(path)


def test_an_absent_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"a\.txt cannot be read: No such file"):
        read_text(tmp_path / "a.txt")


def test_a_letter_far_into_the_file_decides_the_encoding(tmp_path):
    (path := tmp_path / "a.txt").write_text(text := "a dog ~{runs~}\n" * 20_000 + "café", encoding="utf-8")
    assert read_text(path) == text
