import pytest

from topicap.io.errors import InputError
from topicap.settings.files import read_config


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_any_encoding_and_anchors(tmp_path, encoding):
    (tmp_path / "c.yaml").write_bytes("a: &x {path: café}\r\nb: {<<: *x, path: thé}\r\n".encode(encoding))
    assert read_config(tmp_path / "c.yaml") == {"a": {"path": "café"}, "b": {"path": "thé"}}


def test_a_legacy_encoding_is_read_unless_it_is_ambiguous(tmp_path):
    path = tmp_path / "c.yaml"
    path.write_bytes("path: C:/Données/été à la plage\n".encode("cp1252"))
    assert read_config(path) == {"path": "C:/Données/été à la plage"}
    short = "a: &x {path: café}\r\nb: {<<: *x, path: thé}\r\n"
    path.write_bytes(short.encode("cp1252"))
    assert read_config(path) == {"a": {"path": "café"}, "b": {"path": "thé"}}
    path.write_bytes(short.encode("mac_roman"))
    with pytest.raises(InputError, match=r"(?s)café, thé.*Save it as UTF-8"):
        read_config(path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("dataset:\n\tpath: x", "line 2.*Indent with spaces"),
        ('dataset:\n  path: "C:\\Users\\me"', "line 2.*single quotes"),
        ("dataset:\n  path: x\n  path: y", "line 3: `path` is given twice"),
        ("", "should hold keys"),
        ("- a", "should hold keys"),
    ],
)
def test_an_error_is_named_with_its_line(tmp_path, text, message):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(InputError, match=f"c.yaml.*{message}"):
        read_config(tmp_path / "c.yaml")
