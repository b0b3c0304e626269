import io
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from zipfile import ZipFile

import pytest

from topicap.errors import InputError
from topicap.metrics.corenlp import download
from topicap.metrics.tools import CORENLP_JARS, find_corenlp


def archive(*names):
    buffer = io.BytesIO()
    with ZipFile(buffer, "w") as contents:
        for name in names:
            contents.writestr(name, f"bytes of {name}")
    return buffer.getvalue()


WHOLE = archive(*(f"corenlp/{jar}" for jar in CORENLP_JARS), "corenlp/README.txt", "../stray.txt")
ANSWERS = {
    "/whole": WHOLE,
    "/cut": WHOLE,
    "/page": b"<html>Moved</html>",
    "/other": archive(CORENLP_JARS[0]),
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path not in ANSWERS:
            self.send_error(404)
            return
        body = ANSWERS[self.path]
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:100] if self.path == "/cut" else body)


@pytest.fixture
def address(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_only_the_jars_are_unpacked_and_only_once(address, tmp_path):
    folder = tmp_path / "corenlp"
    download(folder, f"{address}/whole")
    download(folder, f"{address}/absent")
    written = {path: path.read_text() for path in tmp_path.rglob("*") if path.is_file()}
    assert written == {folder / jar: f"bytes of corenlp/{jar}" for jar in CORENLP_JARS}
    assert find_corenlp(folder) == folder


@pytest.mark.parametrize(
    ("path", "cause"), [("absent", "404"), ("cut", "cut short"), ("page", "not a zip"), ("other", "holds no")]
)
def test_a_failure_says_what_to_put_where(address, tmp_path, path, cause):
    with pytest.raises(InputError, match=cause) as error:
        download(tmp_path, f"{address}/{path}")
    assert f"{CORENLP_JARS[1]} into {tmp_path}" in str(error.value)
    assert list(tmp_path.iterdir()) == []
