"""Real processes, stopped by real signals and limits."""

import os
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pytest
from support import TINY, digits, numbers, refusal, write_competition, written_at

from digit_recognizer.core.progress import unwatched
from digit_recognizer.engine.workers import run_tasks

posix_only = pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
CTRL_C = [pytest.param(stop, marks=posix_only) for stop in ("ctrl-c", "early ctrl-c")]

TRAIN = ["train-cv", *TINY, "--folds", "3", "--run", "tiny"]
DIGITS = [sys.executable, "-m", "digit_recognizer"]


@pytest.mark.parametrize("stop", ["kill", *CTRL_C, "kill a worker"])
def test_a_stopped_run_leaves_no_worker_and_resumes_to_the_same_numbers(stop):
    write_competition("data")
    words = [*TRAIN, "--seeds", "4"]
    parent = psutil.Popen(
        [*DIGITS, *words, "--jobs", "2"], stderr=subprocess.PIPE, text=True, start_new_session=True
    )
    while not (len(parent.children()) > 3 if stop == "early ctrl-c" else written_at()):
        assert parent.poll() is None, parent.stderr.read()
        time.sleep(0.005)
    # On Windows a virtual environment's python.exe starts the real one as its child.
    workers = [p for p in parent.children(recursive=True) if "loky" in " ".join(p.cmdline())]
    if stop == "kill":
        parent.suspend()
        assert "another command is training" in refusal(*words)
    if "ctrl-c" in stop:
        time.sleep(0.1 * (stop == "early ctrl-c"))  # the workers are in the middle of their imports
        os.killpg(parent.pid, signal.SIGINT)
    else:
        busiest = max(workers, key=lambda worker: worker.memory_info().rss)
        (parent if stop == "kill" else busiest).kill()
    said = parent.communicate(timeout=30)[1]  # ends only when no worker holds stderr open
    assert "Traceback" not in said
    assert {"kill": "", "kill a worker": "--jobs 1"}.get(stop, "same command") in said
    finished = written_at()
    assert len(finished) < 12

    digits(*words)
    assert finished.items() <= written_at().items()
    digits(*words, "--run", "undisturbed")  # in this process, one member at a time
    np.testing.assert_equal(numbers("tiny"), numbers("undisturbed"))


@posix_only
def test_a_disk_that_fills_up_gives_a_message_and_spoils_nothing(trained):
    import resource

    expected, before = numbers("tiny"), written_at()
    done = subprocess.run(
        [*DIGITS, *TRAIN, "--seeds", "3"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2 and "cannot be written" in done.stderr
    assert written_at() == before and not list(Path().rglob("*.partial"))
    digits(*TRAIN)
    assert written_at() == before
    np.testing.assert_equal(numbers("tiny"), expected)


def test_a_worker_that_keeps_memory_for_its_next_member_is_not_restarted(recwarn):
    def keep(megabytes, advance):
        sys.kept = np.ones(megabytes * 10**6, np.uint8)
        time.sleep(1.1 * (megabytes > 1))  # loky looks once a second
        return os.getpid()

    tasks = [(0, partial(keep, size)) for size in (0, 0, 350, 350, 1, 1, 1, 1)]
    assert len({pid for _, pid in run_tasks(tasks, 2, unwatched)}) <= 2
    assert not [own for own in recwarn if "restarted" in str(own.message)]
