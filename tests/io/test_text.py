import pytest

from topicap.io.errors import InputError
from topicap.io.text import decode_file, read_json, read_text


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_text_is_the_same_however_it_was_saved(tmp_path, encoding, line_end):
    (path := tmp_path / "a.txt").write_bytes(f"a café{line_end}“two”{line_end}".encode(encoding))
    assert read_text(path) == "a café\n“two”\n"


def test_an_english_sheet_with_a_few_accents_and_curly_quotes_is_never_garbled(tmp_path):
    """chardet gives DOS's code page 850 exactly the same confidence here, so the user is asked."""
    captions = ["A dog runs", "A man\u2019s hat in a café", "Two cats sleep"] * 10
    text = "image,caption\n" + "".join(f"img{n}.jpg,{caption}\n" for n, caption in enumerate(captions))
    (path := tmp_path / "captions.csv").write_bytes(text.encode("cp1252"))
    with pytest.raises(InputError, match="Windows-1252: man\u2019s, café"):
        decode_file(path)
    assert decode_file(path, "Windows-1252").content == text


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


def sheet(*captions):
    return "image;caption\n" + "".join(f"IMG_{n:04}.jpg;{text}\n" for n, text in enumerate(captions, 1))


@pytest.mark.parametrize(
    ("encoding", "captions"),
    [
        ("cp1252", ["Ein Mädchen läuft über die Straße.", "Zwei Hunde spielen auf der grünen Wiese."]),
        ("mac-roman", ["Un garçon traverse la forêt en été.", "Une fenêtre éclairée près de la rivière."]),
        ("cp850", ["Ein Mädchen läuft über die Straße.", "Zwei Männer öffnen die große Tür."]),
        ("cp1250", ["Dívka běží přes louku.", "Dva psi si hrají na břehu řeky."]),
        ("cp1251", ["Девочка бежит по улице.", "Две собаки играют на лужайке."]),
        ("gb18030", ["一只小狗在草地上奔跑。", "两个孩子在海边玩耍。"]),
        ("cp932", ["赤いシャツの男性が走っている。", "猫が机の上で寝ている。"]),
    ],
)
def test_a_short_sheet_in_a_legacy_encoding_is_read_without_an_option(tmp_path, encoding, captions):
    (path := tmp_path / "a.csv").write_bytes(sheet(*captions).encode(encoding))
    assert decode_file(path).content == sheet(*captions)


@pytest.mark.parametrize(
    ("encoding", "captions", "right", "wrong"),
    [
        ("mac-roman", ["A red bus waits by the café.", "A dog lies on the grass."], "MacRoman: café", "cafŽ"),
        (
            "cp1252",
            ["Il cielo è blu e c\u2019è un faro.", "C\u2019è un cane sull\u2019erba.", "La luna è alta."],
            "Windows-1252: è",
            ": и",
        ),
    ],
)
def test_a_doubtful_encoding_stops_with_the_words_and_the_option(tmp_path, encoding, captions, right, wrong):
    (path := tmp_path / "a.csv").write_bytes(sheet(*captions).encode(encoding))
    with pytest.raises(InputError, match=r"(?s)a\.csv.*--encoding \(dataset\.encoding") as raised:
        decode_file(path)
    assert right in str(raised.value) and wrong in str(raised.value)
    assert decode_file(path, encoding).content == sheet(*captions)
    with pytest.raises(InputError, match="Save it as UTF-8") as raised:
        read_text(path)
    assert "--encoding" not in str(raised.value)


@pytest.mark.parametrize("caption", ["A red bus waits by the café.", "A Škoda waits by the road."])
def test_accented_words_decide_a_tie_for_windows_1252(tmp_path, caption):
    (path := tmp_path / "a.csv").write_bytes(sheet(caption, "A dog lies on the grass.").encode("cp1252"))
    assert decode_file(path).content == sheet(caption, "A dog lies on the grass.")


@pytest.mark.parametrize("word", ["®", "œuvre"])
def test_a_near_tie_with_windows_1252_stops_and_is_not_misread(tmp_path, word):
    (path := tmp_path / "a.txt").write_bytes(f"A woman in a red coat holds a {word} toy.".encode("cp1252"))
    with pytest.raises(InputError, match=f"(Windows-1252|ISO-8859-1): {word}"):
        decode_file(path)


@pytest.mark.parametrize("given", [None, "mac-roman"])
@pytest.mark.parametrize("saved", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("caption", ["è", "A café", "猫", '<meta charset="iso-8859-1">A café'])
def test_utf_8_stays_utf_8_whatever_encoding_the_other_files_have(tmp_path, caption, saved, given):
    (path := tmp_path / "a.csv").write_bytes(sheet(caption).encode(saved))
    assert decode_file(path, given).content == sheet(caption)


def test_the_encoding_of_topicaps_own_json_is_not_guessed(tmp_path):
    (path := tmp_path / "a.json").write_bytes('["Ein Mädchen läuft über die Straße"]'.encode("cp1252"))
    with pytest.raises(InputError, match="damaged, or is not in utf-8"):
        read_json(path)
