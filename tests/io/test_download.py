import pytest
from loopback import zipped

from topicap.io.download import fetch, unpack, unreachable
from topicap.io.errors import InputError

BODY = bytes(range(250))


def test_a_connection_that_keeps_breaking_is_resumed(server, tmp_path):
    server.files["a"], server.most_bytes = BODY, 60
    fetch(f"{server.url}/a", tmp_path / "a")
    assert [start for _, start in server.asked] == [0, 60, 120, 180, 240]
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"a": BODY}


@pytest.mark.parametrize(
    ("later", "ranges", "start"), [(BODY, True, 100), (BODY, False, 0), (BODY[::-1], True, 0)]
)
def test_a_second_run_goes_on_only_with_the_same_file(server, tmp_path, later, ranges, start):
    server.files["a"], server.dies_at = BODY, 100
    with pytest.raises(InputError, match=f"cut short.*save it as {tmp_path / 'a'}"):
        fetch(f"{server.url}/a", tmp_path / "a")
    assert not (tmp_path / "a").exists()
    server.files["a"], server.dies_at, server.ranges = later, None, ranges
    fetch(f"{server.url}/a", tmp_path / "a")
    assert (tmp_path / "a").read_bytes() == later and server.asked[-1] == ("a", start)


def test_an_absent_file_is_named_with_where_to_put_it(server, tmp_path):
    server.files["a"] = BODY
    assert unreachable(f"{server.url}/a") is None and "404" in unreachable(f"{server.url}/b")
    with pytest.raises(InputError, match=f"404.*save it as {tmp_path / 'b'}"):
        fetch(f"{server.url}/b", tmp_path / "b")


def test_no_path_in_an_archive_decides_where_a_file_goes(tmp_path):
    archive = tmp_path / "a.zip"
    archive.write_bytes(zipped({"../../1.jpg": "1", f"{tmp_path}/2.jpg": "2", "x/3.jpg": "3", "run.sh": ""}))
    unpack(archive, r"\d\.jpg", tmp_path / "deep/down")
    written = {path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*.*")}
    assert written == {"a.zip", "deep/down/1.jpg", "deep/down/2.jpg", "deep/down/3.jpg"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"<html>Moved</html>", "not a zip"),
        (zipped({"1.jpg": "picture"}).replace(b"picture", b"pictore"), "CRC"),
        (zipped({"other": ""}), "none of the files"),
    ],
    ids=["page", "flipped", "other"],
)
def test_a_wrong_archive_is_named(tmp_path, content, cause):
    (tmp_path / "a.zip").write_bytes(content)
    with pytest.raises(InputError, match=rf"a\.zip.*{cause}"):
        unpack(tmp_path / "a.zip", r"\d\.jpg", tmp_path / "out")
