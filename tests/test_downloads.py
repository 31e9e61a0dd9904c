"""Downloads, from a server of our own on loopback."""

import hashlib
import http.server
import os
import subprocess
import sys
import threading

import pytest
from helpers import c2dan, refusal, write_caffenet_stand_in, write_classes

import c2dan as api
import caffe
from c2dan.tools.models.download import WebFile
from c2dan.tools.models.pretrained import DOWNLOADS, layers_in
from caffe.proto import caffe_pb2

REVISION = "1" * 40


class Handler(http.server.BaseHTTPRequestHandler):
    """Serves one file at any path, as the Hub does, and cuts the first `cuts` answers short."""

    def do_HEAD(self):
        self.start = int(self.headers.get("Range", "bytes=0-")[6:].rstrip("-"))
        self.server.paths.append(self.path)
        self.send_response(206 if self.start else 200)
        size = len(self.server.content)
        self.send_header("Content-Length", size - self.start)
        self.send_header("Content-Range", f"bytes {self.start}-{size - 1}/{size}")
        self.send_header("ETag", '"tag"')
        self.send_header("X-Repo-Commit", REVISION)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.server.cuts -= 1
        self.wfile.write(self.server.content[self.start : None if self.server.cuts < 0 else -3])


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("time.sleep", lambda _: None)  # between tries
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as httpd:
        httpd.content, httpd.cuts, httpd.paths = b"some weights", 0, []
        httpd.url = f"http://127.0.0.1:{httpd.server_port}"
        threading.Thread(target=httpd.serve_forever, args=(0.01,)).start()
        yield httpd
        httpd.shutdown()


def web_file(server):
    return WebFile(
        f"{server.url}/x.caffemodel", f"sha1:{hashlib.sha1(server.content).hexdigest()}", 1
    )


def test_caffenet_is_downloaded_and_gets_its_mean(server, tmp_path, monkeypatch):
    server.content, out = write_caffenet_stand_in(tmp_path, "conv3").read_bytes(), tmp_path / "m/w"
    monkeypatch.setitem(DOWNLOADS, "caffenet", web_file(server))
    c2dan("weights", "caffenet", "--out", out)
    assert layers_in(out) == ["conv1", "conv2", "conv3"]
    mean = caffe_pb2.BlobProto.FromString(out.with_name("imagenet_mean.binaryproto").read_bytes())
    channels = caffe.io.blobproto_to_array(mean).mean(axis=(0, 2, 3))
    assert channels == pytest.approx([104, 117, 123], abs=0.5)


def test_a_wrong_file_is_refused_and_a_models_folder_is_not_read(
    server, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(DOWNLOADS, "caffenet", WebFile(f"{server.url}/x", "sha1:0", 1))
    assert "SHA1 hash" in refusal(capsys, "weights", "caffenet")
    assert not os.listdir("models")
    write_caffenet_stand_in(tmp_path, "conv3").rename("models/caffenet.caffemodel")
    images = write_classes(tmp_path / "images", ["a", "b"], 1)
    with pytest.raises(api.InputError, match="Cannot download"):
        api.adapt(images, images, "run", backbone="caffenet")


def test_a_cut_connection_is_tried_again_and_is_no_wrong_hash(server, tmp_path):
    server.cuts = 3
    with pytest.raises(api.InputError, match="Connection broken"):
        web_file(server).fetch(tmp_path)
    server.cuts = 2
    assert web_file(server).fetch(tmp_path).read_bytes() == server.content


def test_the_hubs_variables_and_cache_are_followed(server, tmp_path):
    def fetch(revision=REVISION, **variables):
        file = ("a/b", revision, hashlib.sha256(server.content).hexdigest(), 1)
        code = f"from c2dan.tools.models.download import HubFile; print(HubFile{file}.fetch(None))"
        environment = {k: v for k, v in os.environ.items() if not k.startswith("HF_")}
        environment |= {"HF_ENDPOINT": server.url, "HF_HOME": str(tmp_path), **variables}
        return subprocess.run(
            [sys.executable, "-c", code], env=environment, capture_output=True, text=True
        )

    server.cuts = 1
    first = fetch()
    assert first.stdout.startswith(str(tmp_path)), first.stderr
    assert server.cuts == -1 and f"/a/b/resolve/{REVISION}/model.safetensors" in server.paths
    assert "about 1 MB" in first.stderr
    server.paths.clear()
    assert fetch(HF_HUB_OFFLINE="1").stdout == first.stdout
    assert "Cannot download a/b" in fetch("2" * 40, HF_HUB_OFFLINE="1").stderr and not server.paths
