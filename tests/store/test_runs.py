"""Run folders: resuming, and identity."""

import os
import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from support import TINY, digits, numbers, refusal, write_competition, written_at

import digit_recognizer as dr
from digit_recognizer.core.recipe import Recipe
from digit_recognizer.engine import placing, workers
from digit_recognizer.learners.learner import Learner

pytestmark = pytest.mark.usefixtures("undrawn")

TRAIN = ["train-cv", *TINY, "--folds", "3", "--run", "tiny"]
MEMBERS = Path("artifacts/tiny/members")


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
    assert "2 of its models" in refusal("evaluate-cv", "--run", "tiny")
    digits(*TRAIN)
    np.testing.assert_equal(numbers("tiny"), expected)


@pytest.mark.parametrize(("cores", "limit", "jobs"), [(16, "max", 10), (3, "max", 3), (16, 3e9, 4)])
def test_default_jobs_fit_the_cores_and_a_containers_memory(monkeypatch, cores, limit, jobs):
    used = psutil.Process().memory_info().rss
    Path("memory.max").write_text(limit if limit == "max" else str(used + int(limit)))
    monkeypatch.setattr(workers, "CGROUP", Path())
    monkeypatch.setattr("loky.cpu_count", lambda only_physical_cores: cores)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=32 * 10**9))
    learner = Learner(Recipe(), (1, 28, 28), 10)
    assert workers.choose_jobs(None, "cpu", [learner], 10, 10**9, 0) == jobs


def test_a_failed_write_keeps_the_old_file(trained, monkeypatch):
    Path("submission.csv").write_text("earlier work")

    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    assert "No space left" in refusal("predict", "--overwrite")
    assert Path("submission.csv").read_text() == "earlier work"
    assert not list(Path().glob(".*partial"))


def test_runs_on_one_data_set_store_it_once_and_a_copy_stands_alone(trained):
    digits(*TRAIN, "--seeds", 1, "--seed", 1, "--run", "other")
    dr.blend("tiny", "other", run="both")
    images = list(Path("artifacts").rglob("images-*.npz"))
    assert len(images) == 10 and len({file.stat().st_ino for file in images}) == 2
    expected = digits("predict", "--run", "other", "--tta", "--json").json["test_accuracy"]
    shutil.copytree("artifacts/other", "elsewhere")
    for folder in ("artifacts", "data"):
        shutil.rmtree(folder)
    assert dr.write_submission("elsewhere", "again.csv", tta=True).test_accuracy.value == expected


def test_a_disk_without_hard_links_gets_copies(trained, monkeypatch):
    def refuse(*_):
        raise OSError(95, "Operation not supported")

    monkeypatch.setattr(Path, "hardlink_to", refuse)
    digits(*TRAIN, "--seeds", 1, "--run", "other")
    assert dr.open_run("other").task.fingerprint == dr.load().fingerprint


def test_members_are_never_scored_on_another_split(trained, monkeypatch):
    run, expected = dr.open_run("tiny"), numbers("tiny")
    shuffled = np.roll(run.folds, 1)
    with monkeypatch.context() as patched:  # a release that deals otherwise
        patched.setattr(placing, "deal", lambda *_: shuffled)
        digits(*TRAIN)
        np.testing.assert_array_equal(dr.open_run("tiny").folds, run.folds)
        digits(*TRAIN, "--run", "other")
    shutil.copy("artifacts/other/members/fold0-seed0.safetensors", MEMBERS)
    assert "1 of its models" in refusal("evaluate-cv", "--run", "tiny")
    shutil.rmtree("artifacts/other")
    digits(*TRAIN)
    np.savez(MEMBERS.parent / "folds.npz", **vars(replace(run.split, folds=shuffled)))
    assert "folds.npz: missing or damaged" in refusal("evaluate-cv", "--run", "tiny")
    digits(*TRAIN)
    np.testing.assert_equal(numbers("tiny"), expected)


def test_what_a_failure_left_goes_with_its_cause(trained):
    leftovers = [Path(".submission.csv.7fffff01.partial"), MEMBERS.parent / "diverged.txt"]
    leftovers += [MEMBERS.parent / ".report.html.7fffff01.partial"]
    oldest = min(set(psutil.pids()) - {0, os.getpid()})
    in_use = Path(f".notes.txt.{oldest:08x}.partial")
    for path in [*leftovers, in_use]:
        path.touch()
    digits(*TRAIN)
    digits("predict")
    assert in_use.exists() and not any(path.exists() for path in leftovers)
