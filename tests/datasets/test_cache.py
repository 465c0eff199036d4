"""Downloads, against a server on loopback."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from skda.datasets import _registry
from skda.datasets._cache import cached_file

CONTENT = b"hello\n"
ANSWERS = {
    "whole": (200, CONTENT, len(CONTENT)),
    "cut short": (200, CONTENT[:3], len(CONTENT)),
    "other content": (200, b"other\n", 6),
    "not found": (404, b"", 0),
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        status, body, length = ANSWERS[self.server.answer]
        self.send_response(status)
        self.send_header("Content-Length", str(length))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


@pytest.fixture
def server(monkeypatch, tmp_path):
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.answer, server.requests = "whole", []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setattr(_registry, "ORIGINS", {"*": f"http://127.0.0.1:{server.server_port}"})
        monkeypatch.setitem(_registry.SHA256, "set/sha", hashlib.sha256(CONTENT).hexdigest())
        # What `git hash-object` prints for CONTENT.
        blob_id = "ce013625030ba8dba906f756967f9e9ca394464a"
        monkeypatch.setitem(_registry.GIT_BLOB_IDS, "set/blob", blob_id)
        monkeypatch.setenv("SKDA_DATA", str(tmp_path))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
        server.shutdown()


both_checksums = pytest.mark.parametrize("name", ["sha", "blob"])


@both_checksums
def test_a_file_is_downloaded_once(server, tmp_path, capsys, name):
    for _ in range(2):
        assert cached_file(f"set/{name}", None, True) == tmp_path / "set" / name
    assert (tmp_path / "set" / name).read_bytes() == CONTENT
    assert server.requests == [f"/{name}"]
    assert capsys.readouterr() == ("", "")


@both_checksums
@pytest.mark.parametrize("answer", ["cut short", "other content", "not found"])
def test_a_broken_download_leaves_nothing(server, tmp_path, name, answer):
    server.answer = answer
    with pytest.raises(OSError, match="Could not download http://127.0.0.1"):
        cached_file(f"set/{name}", None, True)
    assert list((tmp_path / "set").iterdir()) == []


@both_checksums
def test_a_wrong_cached_file_is_an_error_and_is_kept(server, tmp_path, name):
    path = tmp_path / "set" / name
    path.parent.mkdir()
    path.write_text("mine")
    with pytest.raises(OSError, match="checksum"):
        cached_file(f"set/{name}", None, True)
    assert path.read_text() == "mine" and server.requests == []


def test_downloading_can_be_forbidden(server, tmp_path):
    with pytest.raises(FileNotFoundError, match="elsewhere"):
        cached_file("set/sha", tmp_path / "elsewhere", False)
    assert server.requests == []
