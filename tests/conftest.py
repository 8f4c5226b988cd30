import contextlib
import shutil
import socket

import pytest
import torch
from photos import save_backbone
from support import TINY, digits, write_competition

TRAIN_TINY = ["train-cv", *TINY, "--folds", 3, "--run", "tiny"]
torch.set_num_threads(1)  # the tests run side by side, and threads would fight over the cores


@pytest.fixture(autouse=True)
def empty_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def fast_gpu(monkeypatch):
    monkeypatch.setenv("DIGITS_FAST_GPU", "1")


@pytest.fixture
def undrawn(monkeypatch):
    """Figures are built, but not rendered: that would be a tenth of the suite's time."""
    monkeypatch.setattr("digit_recognizer.report.drawing.png", lambda _: b"")


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    look_up = socket.getaddrinfo

    def guarded(host, *args, **kwargs):
        if host not in ("localhost", "127.0.0.1", "::1", None):
            pytest.fail(f"a test tried to reach {host}")
        return look_up(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)


@pytest.fixture(scope="session")
def trained_once(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    with contextlib.chdir(folder):
        write_competition("data")
        digits(*TRAIN_TINY)
    return folder


@pytest.fixture
def trained(trained_once, tmp_path):
    """The working directory holds data/ and the finished 3 × 2 run `tiny`."""
    shutil.copytree(trained_once, tmp_path, dirs_exist_ok=True)
    digits(*TRAIN_TINY)  # trains nothing, but points the run to this copy of the data


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    return save_backbone(tmp_path_factory.mktemp("backbone"))


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA card")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request):
    return request.param
