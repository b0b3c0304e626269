import errno
from types import SimpleNamespace

import pytest
from loopback import zipped

from topicap.io import download
from topicap.io.download import fetch, has_checksum, unpack, unreachable
from topicap.io.errors import InputError

BODY = bytes(range(250))
REAL_PAUSE = download.PAUSE_SECONDS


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


@pytest.fixture
def pauses(server, monkeypatch):
    """The seconds that the real settings would have slept."""
    slept = []
    monkeypatch.setattr(download, "PAUSE_SECONDS", REAL_PAUSE)
    monkeypatch.setattr(download, "time", SimpleNamespace(sleep=slept.append))
    return slept


def test_a_server_that_is_down_for_some_minutes_is_waited_for(server, tmp_path, pauses):
    server.files["a"], server.errors = BODY, [503, 429, 408, 500, 502, 504, 503, 503, 503]
    fetch(f"{server.url}/a", tmp_path / "a")
    assert (tmp_path / "a").read_bytes() == BODY and 240 <= sum(pauses) <= 600


def test_a_server_that_stays_down_is_given_up_and_a_refusal_is_not_retried(server, tmp_path, pauses):
    server.errors = [403]
    with pytest.raises(InputError, match="403"):
        fetch(f"{server.url}/a", tmp_path / "a")
    assert not pauses
    server.errors = [503] * 50
    with pytest.raises(InputError, match=r"503.*save it as mine\.zip"):
        fetch(f"{server.url}/a", tmp_path / "a", save_as="mine.zip")
    assert sum(pauses) <= 600


def test_one_lost_request_does_not_make_an_address_unreachable(server):
    server.files["a"], server.errors = BODY, [503]
    assert unreachable(f"{server.url}/a") is None
    server.errors = [503, 503]
    assert "503" in unreachable(f"{server.url}/a")


def test_a_full_disk_is_not_blamed_on_the_server(server, tmp_path, pauses, monkeypatch):
    def write_text(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    server.files["a"] = BODY
    monkeypatch.setattr(download, "write_text", write_text)
    with pytest.raises(OSError, match="No space"):
        fetch(f"{server.url}/a", tmp_path / "a")
    assert not pauses


def test_checksums_name_their_algorithm(tmp_path):
    (tmp_path / "a").write_bytes(b"abc")
    assert has_checksum(tmp_path / "a", "md5:900150983cd24fb0d6963f7d28e17f72")
    assert has_checksum(tmp_path / "a", "sha256:ba7816bf") and not has_checksum(
        tmp_path / "a", "md5:ba7816bf"
    )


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
