"""Run folders: resuming, identity, and real processes."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from support import TINY, digits, refusal, write_competition

import digit_recognizer as dr
from digit_recognizer.runs.store import locked

TRAIN = ["train-cv", *TINY, "--folds", "3", "--run", "tiny"]
MEMBERS = Path("artifacts/tiny/members")


def numbers(name):
    members = dr.open_run(name).members
    return {str(i): (m.weights, m.oof, m.oof_tta, m.test) for i, m in members.items()}


def written_at():
    return {path.name: path.stat().st_mtime_ns for path in MEMBERS.glob("fold*")}


def test_only_missing_and_damaged_members_are_trained_again(trained):
    expected, before = numbers("tiny"), written_at()
    gone, cut, altered = sorted(MEMBERS.iterdir())[:3]
    gone.unlink()
    cut.write_bytes(cut.read_bytes()[:-10])
    altered.write_bytes(altered.read_bytes()[:-4] + b"1234")
    message = refusal("predict")
    assert "3 of its members" in message

    digits(*shlex.split(message.partition("finishes it: digits ")[2]), "--device", "cpu")
    np.testing.assert_equal(numbers("tiny"), expected)
    rewritten = {name for name, moment in written_at().items() if moment != before[name]}
    assert rewritten == {gone.name, cut.name, altered.name}


def test_more_seeds_extend_a_run_and_fewer_drop_nothing(trained):
    before = written_at()
    digits(*TRAIN, "--seeds", 3)
    assert before.items() < written_at().items()
    digits(*TRAIN, "--seeds", 1)
    assert len(dr.open_run("tiny").members) == 9


def test_other_settings_never_overwrite_a_run(trained):
    before = written_at()
    assert "differs in: lr, seed" in refusal(*TRAIN, "--set", "lr=0.5", "--seed", 1)
    assert written_at() == before
    words = ["train-cv", *TINY, "--folds", 2, "--seeds", 1, "--json"]
    names = [digits(*words, *more).json["run"] for more in ([], [], ["--set", "rotate=5"])]
    assert names[0] == names[1] != names[2]


def test_two_commands_cannot_train_one_run(trained):
    with locked(MEMBERS.parent):
        assert "another command" in refusal(*TRAIN)


def test_a_run_moved_away_from_its_data_still_works(trained):
    expected = digits("predict", "--json").json["test_accuracy"]
    shutil.move("artifacts/tiny", "elsewhere")
    shutil.rmtree("data")
    assert digits("predict", "--run", "elsewhere", "--json").json["test_accuracy"] == expected


@pytest.mark.parametrize("name", ["run.json", "data.npz", "folds.npz"])
def test_a_damaged_file_is_named(trained, name):
    path = MEMBERS.parent / name
    path.write_bytes(path.read_bytes()[:50])
    assert f"{name}: missing or damaged" in refusal("evaluate-cv")


def test_a_newer_format_is_refused(trained):
    path = MEMBERS.parent / "run.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 2}))
    assert "run format 2" in refusal("predict")


def test_a_failed_write_keeps_the_old_file(trained, monkeypatch):
    Path("submission.csv").write_text("earlier work")

    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    assert "No space left" in refusal("predict")
    assert Path("submission.csv").read_text() == "earlier work"
    assert not list(Path().glob(".*partial"))


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
@pytest.mark.parametrize("stop", ["kill", "ctrl-c", "kill a worker"])
def test_a_stopped_run_leaves_no_worker_and_resumes_to_the_same_numbers(stop):
    write_competition("data")
    words = [*TRAIN, "--seeds", "4"]
    command = [sys.executable, "-m", "digit_recognizer", *words, "--jobs", "2"]
    parent = psutil.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True)
    while not written_at():
        assert parent.poll() is None, parent.stderr.read()
        time.sleep(0.005)
    workers = parent.children()
    if stop == "ctrl-c":
        os.killpg(parent.pid, signal.SIGINT)
    else:
        busiest = max(workers, key=lambda worker: worker.memory_info().rss)
        (parent if stop == "kill" else busiest).kill()
    said = parent.communicate(timeout=30)[1]  # ends only when no worker holds stderr open
    assert "Traceback" not in said
    assert {"kill": "", "ctrl-c": "same command", "kill a worker": "--jobs 1"}[stop] in said
    finished = written_at()
    assert len(finished) < 12

    digits(*words)
    assert finished.items() <= written_at().items()
    digits(*words, "--run", "undisturbed")  # in this process, one member at a time
    np.testing.assert_equal(numbers("tiny"), numbers("undisturbed"))
