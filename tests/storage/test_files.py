import http.server
import os
import threading
from pathlib import Path

import fsspec
import pytest

from fgvc_dask.errors import Error
from fgvc_dask.storage import files


def test_a_write_is_on_the_disk_before_it_has_its_name(tmp_path, monkeypatch):
    target, synced = tmp_path / "new/a", []
    monkeypatch.setattr(os, "fsync", lambda file: synced.append((os.fstat(file), target.exists())))
    files.write(str(target), b"abc")
    order = [(status.st_ino, status.st_size == 3, named) for status, named in synced]
    assert (target.stat().st_ino, True, False) in order
    assert os.name == "nt" or order[-1] == (target.parent.stat().st_ino, False, True)
    synced.clear()
    files.write(str(target), b"d", sync=False)
    assert (target.read_bytes(), synced) == (b"d", [])


def test_a_denied_replacement_is_tried_again_on_windows(tmp_path, monkeypatch):
    replace, denials = Path.replace, [PermissionError(13, "Access is denied")] * 2

    def denying(source, target):
        if denials:
            raise denials.pop()
        return replace(source, target)

    monkeypatch.setattr(files, "_WINDOWS", True)
    monkeypatch.setattr(Path, "replace", denying)
    files.write(f"{tmp_path}/a", b"abc")
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("a", b"abc")]


@pytest.mark.parametrize("scheme", ["", "memory:/"])
def test_moving_a_file_and_a_folder(tmp_path, scheme):
    root = f"{scheme}{tmp_path.as_posix()}"
    for name in ("a", "b", "old/c [1]", "old/deep/d"):
        files.write(f"{root}/{name}", name.encode())
    files.move(f"{root}/a", f"{root}/b")
    files.move(f"{root}/old", f"{root}/in/new")
    found = {file.location[len(root) :]: files.read(file.location) for file in files.walk(root)}
    assert found == {"/b": b"a", "/in/new/c [1]": b"old/c [1]", "/in/new/deep/d": b"old/deep/d"}
    with pytest.raises(FileNotFoundError):
        files.move(f"{root}/a", f"{root}/b")


def test_a_stamp_is_short_and_follows_its_file(tmp_path):
    stamps = []
    for content in (b"a", b"bc"):
        files.write(f"{tmp_path}/a", content)
        stamps.append(files.entry(f"{tmp_path}/a").stamp)
    assert stamps[0] != stamps[1]
    assert max(map(len, stamps)) <= 15


def test_a_file_in_a_folders_place_is_named(tmp_path):
    (tmp_path / "a").touch()
    with pytest.raises(Error, match=r"Cannot write .*(Not a directory|is a file)"):
        files.write(f"{tmp_path}/a/b/c", b"")


@pytest.mark.parametrize(
    ("folder", "path", "joined"),
    [
        ("/data", "./a/../b.jpg", "/data/b.jpg"),
        ("/data", "~a.jpg", "/data/~a.jpg"),
        ("D:/lists", "C:/photos/a.jpg", "C:/photos/a.jpg"),
        ("s3://bucket/lists", "../a/./b.jpg", "s3://bucket/a/b.jpg"),
        ("s3://bucket", "../a.jpg", "s3://bucket/a.jpg"),
        ("/data", "s3://bucket/a.jpg", "s3://bucket/a.jpg"),
    ],
)
def test_joining(folder, path, joined):
    assert files.join(folder, path) == joined


class OldS3(http.server.BaseHTTPRequestHandler):
    """Enough of an S3 server that has no conditional writes."""

    def do_GET(self):
        if "?" in self.path:
            self.answer(200, b"<ListBucketResult><KeyCount>0</KeyCount></ListBucketResult>")
        else:
            held = self.server.held
            self.answer(200 if self.path in held else 404, held.get(self.path, b""))

    do_HEAD = do_GET

    def do_PUT(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if "If-None-Match" in self.headers:
            self.answer(501, b"<Error><Code>NotImplemented</Code></Error>")
        else:
            self.server.held[self.path] = body
            self.answer(200, b"")

    def answer(self, status, body):
        self.server.requests.append(self.command)
        self.send_response_only(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    protocol_version = "HTTP/1.1"


@pytest.fixture
def old_s3(monkeypatch):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), OldS3) as server:
        server.held, server.requests = {}, []
        settings = {"endpoint_url": f"http://127.0.0.1:{server.server_port}", "anon": True}
        monkeypatch.setitem(fsspec.config.conf, "s3", settings | {"skip_instance_cache": True})
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        yield server
        server.shutdown()


def test_a_bucket_without_conditional_writes_and_a_read_in_one_request(old_s3):
    files.write("s3://bucket/lease", b"mine", only_new=True)
    with pytest.raises(FileExistsError):
        files.write("s3://bucket/lease", b"yours", only_new=True)
    old_s3.requests.clear()
    assert files.read("s3://bucket/lease") == b"mine"
    assert old_s3.requests == ["GET"]
