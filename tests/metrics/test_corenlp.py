import pytest
from loopback import zipped

from topicap.io.errors import InputError
from topicap.metrics.corenlp import download
from topicap.metrics.tools import CORENLP_JARS, find_corenlp


def test_only_the_jars_are_unpacked_and_only_once(server, tmp_path):
    server.files["whole"] = zipped({f"corenlp/{name}": name for name in (*CORENLP_JARS, "README.txt")})
    folder = tmp_path / "corenlp"
    download(folder, f"{server.url}/whole")
    download(folder, f"{server.url}/absent")
    written = {path: path.read_text() for path in tmp_path.rglob("*") if path.is_file()}
    assert written == {folder / jar: jar for jar in CORENLP_JARS}
    assert find_corenlp(folder) == folder


def test_an_archive_that_lacks_a_jar_is_refused(server, tmp_path):
    server.files["half"] = zipped({CORENLP_JARS[0]: "jar"})
    with pytest.raises(InputError, match=f"should hold .*{CORENLP_JARS[1]}"):
        download(tmp_path / "corenlp", f"{server.url}/half")
    assert not (tmp_path / "corenlp").exists()
