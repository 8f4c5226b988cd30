"""The demo, and MNIST downloaded by torchvision from a server on this machine."""

import gzip
import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support import real_digits, write_competition
from test_layouts import idx_bytes
from torchvision.datasets import MNIST

from digit_recognizer.core.errors import UserError
from digit_recognizer.datasets import practice
from digit_recognizer.datasets.grouping import overlap_of
from digit_recognizer.datasets.loading import load

PIXELS, LABELS = (array[:70] for array in real_digits())
LAST_FILE = "t10k-labels-idx1-ubyte.gz"


@pytest.fixture
def mirror(monkeypatch):
    files = {
        f"{part}-{kind}-idx{array.ndim}-ubyte.gz": gzip.compress(idx_bytes(array[rows]))
        for part, rows in (("train", slice(60)), ("t10k", slice(60, 70)))
        for kind, array in (("images", PIXELS.reshape(-1, 28, 28)), ("labels", LABELS))
    }
    state, finished = SimpleNamespace(fault=None, fetched=set()), threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            name = self.path.lstrip("/")
            state.fetched.add(name)
            fault = state.fault if name == LAST_FILE else None
            if fault == "silence":
                finished.wait()
            elif fault == "not HTTP":
                self.wfile.write(b"hello\r\n")
            elif fault != "hang-up":
                content = b"<html>Sign in</html>" if fault == "portal" else files[name]
                self.send_response(503 if fault == "unavailable" else 200)
                self.send_header("Content-Length", str(len(content)))
                self.end_headers()
                self.wfile.write(content[:9] if fault == "cut" else content)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(MNIST, "mirrors", [f"http://127.0.0.1:{server.server_port}/"])
        sums = [(name, hashlib.md5(content).hexdigest()) for name, content in files.items()]
        monkeypatch.setattr(MNIST, "resources", sums)
        yield state
        finished.set()
        server.shutdown()


def assert_deals_every_image_with_its_label(task):
    assert (len(task.train_images), len(task.test_images)) == (42, 28)
    images = [*task.train_images, *task.test_images]
    labels = [*task.labels, *map(int, task.answers)]
    dealt = dict(zip(map(np.ndarray.tobytes, images), labels, strict=True))
    assert dealt == dict(zip(map(np.ndarray.tobytes, PIXELS), LABELS, strict=True))


def test_mnist_is_downloaded_once_and_apart_from_the_users_data(mirror, capsys):
    task = load("mnist")
    assert_deals_every_image_with_its_label(task)
    mirror.fetched.clear()
    assert load("mnist").fingerprint == task.fingerprint
    assert not mirror.fetched
    assert not Path("data").exists()
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    "fault", ["unavailable", "cut", "portal", "hang-up", "not HTTP", "silence"]
)
def test_failed_download_recovers_on_the_next_try(mirror, fault, monkeypatch):
    mirror.fault = fault
    with monkeypatch.context() as patch, pytest.raises(UserError, match="could not be downloaded"):
        if fault == "silence":
            patch.setattr(practice, "SILENT_SECONDS", 0.5)
        load("mnist")
    mirror.fault, mirror.fetched = None, set()
    assert_deals_every_image_with_its_label(load("mnist"))
    assert mirror.fetched == {LAST_FILE}


def test_interrupted_unpacking_recovers_without_a_download(mirror):
    load("mnist")
    unpacked = next(practice.CACHE.rglob(LAST_FILE)).with_suffix("")
    unpacked.write_bytes(unpacked.read_bytes()[:-3])
    mirror.fetched.clear()
    assert_deals_every_image_with_its_label(load("mnist"))
    assert not mirror.fetched


def test_demo_holds_mlxtends_digits_and_ignores_the_data_folder():
    write_competition("data")
    task = load("demo")
    assert task.train_images.shape == (4000, 1, 28, 28)
    assert task.test_ids.tolist() == [str(i) for i in range(1, 1001)]
    counts = np.bincount(np.r_[task.labels, task.answers.astype(int)])
    assert counts.tolist() == [500] * 10
    assert overlap_of(task).near == 0
    train, test = (i.reshape(-1, 784) for i in (task.train_images, task.test_images))
    means = np.stack([train[task.labels == digit].mean(0) for digit in range(10)])
    nearest = np.argmax(test @ means.T - (means**2).sum(1) / 2, axis=1)
    assert np.mean(task.names(nearest) == task.answers) > 0.75


def test_practice_data_takes_no_reading_flags():
    with pytest.raises(UserError, match="drop the flags"):
        load("demo", transpose=True)
