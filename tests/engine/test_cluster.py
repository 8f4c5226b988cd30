"""A real Ray head and two worker nodes, on loopback."""

import contextlib
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from support import TINY, digits, numbers, refusal, write_competition

ray = pytest.importorskip("ray")

# Tells which node builds it. A file named for a node makes the members there hang.
MODEL = """
import os, time
from pathlib import Path
from torch import nn

def build(classes):
    if node := os.environ.get("TEST_NODE"):
        marks = Path(os.environ["HOME"])
        (marks / f"trained-on-{node}").touch()
        while node == "doomed" or not (marks / "go-on").exists():
            time.sleep(0.05)
    return nn.Sequential(nn.Flatten(), nn.Dropout(0.2), nn.LazyLinear(classes))
"""
TRAIN = ["train-cv", "--recipe", "quick", "--epochs", "1", "--folds", "2", "--model", "m.py:build"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_for(condition, *processes):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline and all(p.poll() is None for p in processes)
        time.sleep(0.05)


def kill_with_children(node):
    with contextlib.suppress(psutil.NoSuchProcess):
        for process in [node, *node.children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
    node.wait()


@pytest.fixture
def cluster(monkeypatch):
    """The head's address, the nodes by name, and their home. They do not see the test's folder."""
    home = Path(tempfile.mkdtemp(prefix="ray"))  # short, as Ray puts sockets in it
    # Without this file, a head asks the clouds' metadata addresses even with reporting off.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    monkeypatch.setenv("RES_OPTIONS", "attempts:0")  # and no look-up reaches a name server
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    for name in ("initial_delay_ms", "period_ms"):  # notice a dead node soon
        monkeypatch.setenv(f"RAY_health_check_{name}", "500")
    port, nodes = free_port(), {}
    address = f"127.0.0.2:{port}"  # Ray would swap 127.0.0.1 for the machine's outer address

    def start(name, *flags):
        command = [sys.executable, "-m", "ray.scripts.scripts", "start", "--block", *flags]
        command += [
            "--disable-usage-stats",
            f"--node-ip-address=127.0.0.{2 + len(nodes)}",
            "--num-gpus=0",
        ]
        command += ["--object-store-memory=100000000", "--dashboard-agent-listen-port=0"]
        command += ["--min-worker-port=0", "--max-worker-port=0"]
        environment = os.environ | {"HOME": str(home), "TEST_NODE": name, "PYTHONUNBUFFERED": "1"}
        with (log := home / f"{name}.log").open("wb") as out:
            nodes[name] = psutil.Popen(command, cwd=home, env=environment, stdout=out, stderr=out)
        wait_for(lambda: "runtime started" in log.read_text() or nodes[name].poll() is not None)
        assert nodes[name].poll() is None, log.read_text()

    try:
        head = ["--head", f"--port={port}", "--include-dashboard=false", f"--temp-dir={home}"]
        start("head", *head, "--num-cpus=0")
        for name in ("sound", "doomed"):
            start(name, f"--address={address}", "--num-cpus=1")
        yield address, nodes, home
    finally:
        for node in nodes.values():
            kill_with_children(node)
        shutil.rmtree(home, ignore_errors=True)


@pytest.mark.skipif(sys.platform != "linux", reason="Ray supports clusters on Linux")
def test_a_cluster_that_loses_a_node_gives_the_local_result(cluster):
    address, nodes, home = cluster
    write_competition("data")
    Path("m.py").write_text(MODEL)
    command = [sys.executable, "-m", "digit_recognizer", *TRAIN, "--run", "far"]
    driver = psutil.Popen([*command, "--cluster", address], stderr=subprocess.PIPE, text=True)
    try:
        wait_for(lambda: len(list(home.glob("trained-on-*"))) == 2, driver)
        kill_with_children(nodes["doomed"])
        (home / "go-on").touch()
        said = driver.communicate(timeout=120)[1]
    finally:
        kill_with_children(driver)
    assert driver.returncode == 0 and "Warning" not in said, said
    assert not (home / "artifacts").exists()
    digits(*TRAIN, "--run", "here", "--device", "cpu")
    np.testing.assert_equal(numbers("far"), numbers("here"))


def test_a_wrong_address_is_refused_and_leaves_no_run():
    write_competition("data")
    assert "HOST:PORT" in refusal("train-cv", *TINY, "--cluster", "local")
    assert "cannot connect" in refusal("train-cv", *TINY, "--cluster", f"127.0.0.1:{free_port()}")
    assert not Path("artifacts").exists()


@pytest.mark.parametrize(
    ("resources", "device"), [({}, "cpu"), ({"GPU": 1}, "cpu"), ({"CPU": 4, "GPU": 2}, "cuda")]
)
def test_a_cluster_is_used_by_its_gpus_if_it_has_any(monkeypatch, resources, device):
    from digit_recognizer.engine.cluster import choose_device

    nodes = [{"Alive": True, "Resources": offered} for offered in ({"CPU": 8}, resources)]
    monkeypatch.setattr(ray, "nodes", lambda: nodes)
    assert (choose_device("auto"), choose_device("cpu")) == (device, "cpu")


def test_only_a_cluster_needs_ray(monkeypatch):
    write_competition("data")
    monkeypatch.setitem(sys.modules, "ray", None)
    monkeypatch.delitem(sys.modules, "digit_recognizer.engine.cluster", raising=False)
    assert 'pip install -e ".[ray]"' in refusal("train", *TINY, "--cluster", "auto")
    digits("train-cv", *TINY, "--folds", 2, "--seeds", 1)
