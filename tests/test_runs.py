"""Run folders: resuming, and identity."""

import os
import shlex
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from support import TINY, digits, numbers, refusal, write_competition, written_at

import digit_recognizer as dr
from digit_recognizer.runs import workers

TRAIN = ["train-cv", *TINY, "--folds", "3", "--run", "tiny"]
MEMBERS = Path("artifacts/tiny/members")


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
    (MEMBERS / "fold0-seed1.safetensors").unlink()
    (MEMBERS / "fold0-seed2.safetensors").write_bytes(b"damaged")
    digits(*TRAIN, "--seeds", 1)
    assert len(dr.open_run("tiny").members) == 9


def test_other_settings_never_overwrite_a_run(trained):
    before = written_at()
    assert "differs in: lr, seed" in refusal(*TRAIN, "--set", "lr=0.5", "--seed", 1)
    assert written_at() == before
    words = ["train-cv", *TINY, "--folds", 2, "--seeds", 1, "--json"]
    names = [digits(*words, *more).json["run"] for more in ([], [], ["--set", "rotate=5"])]
    assert names[0] == names[1] != names[2]


def test_a_folder_that_cannot_be_written_is_named():
    write_competition("data")
    Path("artifacts").touch()  # unlike a read-only folder, this also stops root
    assert "artifacts/tiny: cannot be written" in refusal(*TRAIN).replace(os.sep, "/")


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


def test_another_folds_or_runs_member_is_not_taken_for_its_own(trained):
    expected = numbers("tiny")
    digits(*TRAIN, "--set", "lr=0.02", "--seeds", 1, "--run", "other")
    shutil.copy("artifacts/other/members/fold2-seed0.safetensors", MEMBERS)
    shutil.copy(MEMBERS / "fold0-seed0.safetensors", MEMBERS / "fold1-seed0.safetensors")
    assert "2 of its members" in refusal("evaluate-cv", "--run", "tiny")
    digits(*TRAIN)
    np.testing.assert_equal(numbers("tiny"), expected)


@pytest.mark.parametrize(("cores", "limit", "jobs"), [(16, "max", 10), (3, "max", 3), (16, 3e9, 4)])
def test_default_jobs_fit_the_cores_and_a_containers_memory(monkeypatch, cores, limit, jobs):
    used = psutil.Process().memory_info().rss
    Path("memory.max").write_text(limit if limit == "max" else str(used + int(limit)))
    monkeypatch.setattr(workers, "CGROUP", Path())
    monkeypatch.setattr(workers.loky, "cpu_count", lambda only_physical_cores: cores)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=32 * 10**9))
    assert workers.choose_jobs(None, "cpu", 10, 10**9, 0) == jobs


def test_a_failed_write_keeps_the_old_file(trained, monkeypatch):
    Path("submission.csv").write_text("earlier work")

    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    assert "No space left" in refusal("predict")
    assert Path("submission.csv").read_text() == "earlier work"
    assert not list(Path().glob(".*partial"))
