"""What every kind of learner must pass: it learns nothing from the rows that score it, and it
ends with the same numbers however its training was stopped. A new one adds a line to LEARNERS.
"""

import multiprocessing
import os
import random
import shlex
import shutil
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from support import (
    TINY_SETTINGS,
    digits,
    numbers,
    real_digits,
    refusal,
    write_competition,
    written_at,
)

import digit_recognizer as dr
from digit_recognizer.core.plan import MemberId
from digit_recognizer.engine import placing
from digit_recognizer.engine.inference import Predictor

OWN = """
from torch import nn

def build(classes):
    return nn.Sequential(nn.Flatten(), nn.LazyLinear(64), nn.ReLU(), nn.Linear(64, classes))
"""
LEARNERS = {
    "layers": {"recipe": "quick", **TINY_SETTINGS},
    "numpy": {"recipe": "numpy-cnn", "layers": "dense64", "epochs": 2, "batch_size": 32},
    "own": {"recipe": "quick", "model": "net.py:build", "epochs": 2, "batch_size": 32},
    "frozen": {"backbone": "", "size": 32, "ridge": 0.001},
    "tuned": {"backbone": "", "tune": 1, "tta": "none", "size": 32, "epochs": 2, "lr": 0.005},
}
STILL = dict.fromkeys(["rotate", "zoom", "shift", "shear", "elastic"], 0)


@pytest.fixture(params=LEARNERS)
def learner(request, backbone):
    Path("net.py").write_text(OWN)
    settings = LEARNERS[request.param]
    return settings | {"backbone": backbone} if "backbone" in settings else settings


def cross_validate(learner, data="data", **options):
    usual = {"folds": 2, "seeds": 1, "jobs": 1, "device": "cpu"}
    return dr.cross_validate(data, **usual | learner | options)


def chance_of_scoring_random_labels_so_well(learner, device):
    """Each image is there three times: as it is, again, and with faint noise."""
    generator, pixels = np.random.default_rng(0), real_digits()[0][:150]
    noisy = (pixels + generator.integers(-1, 2, pixels.shape)).clip(0, 255)
    labels = np.tile(generator.integers(10, size=150), 3)
    write_competition("data", np.vstack([pixels, pixels, noisy]), labels, test_rows=0)
    run = cross_validate(learner, device=device, epochs=25, focus=0, **STILL)
    assert min(member.history[-1].accuracy for member in run.members.values()) > 0.9
    return stats.binomtest(run.oof_accuracy.correct // 3, 150, 0.1, "greater").pvalue


def test_random_labels_stay_at_chance(learner, device):
    assert chance_of_scoring_random_labels_so_well(learner, device) > 0.01


def test_that_test_does_catch_copies_on_both_sides_of_a_fold(learner, monkeypatch):
    monkeypatch.setattr(placing, "groups_of", lambda task: task.train_keys.argsort().argsort())
    monkeypatch.setattr(placing, "deal", lambda keys, *_: np.arange(len(keys)) // 300)
    assert chance_of_scoring_random_labels_so_well(learner, "cpu") < 1e-9


@pytest.mark.parametrize("settings", [{}, {"patience": 1, "schedule": "plateau", "average": 0.5}])
def test_a_folds_rows_do_not_reach_its_members(learner, monkeypatch, settings, device):
    if settings and "backbone" in learner:
        pytest.skip("a backbone watches no rows")
    data = dr.load(write_competition("data"))
    before = cross_validate(learner, data, device=device, epochs=4, **settings)
    monkeypatch.setattr(placing, "deal", lambda *_: before.folds)
    for changed in ("labels", "train_images"):
        values = getattr(data, changed).copy()
        values[before.folds == 0] = values[before.folds == 0][::-1] // 2
        after = cross_validate(
            learner, replace(data, **{changed: values}), device=device, epochs=4, **settings
        )
        np.testing.assert_equal(after.weights(MemberId(0, 0)), before.weights(MemberId(0, 0)))
        with pytest.raises(AssertionError):
            np.testing.assert_equal(after.weights(MemberId(1, 0)), before.weights(MemberId(1, 0)))


def test_only_missing_and_damaged_members_are_trained_again(learner, device):
    write_competition("data")
    run = cross_validate(learner, folds=3, seeds=2, run="tiny", device=device)
    expected, before = numbers("tiny"), written_at()
    gone, cut, altered, fourth = sorted(run.folder.glob("members/*"))[:4]
    gone.unlink()
    cut.write_bytes(cut.read_bytes()[:-10])
    altered.write_bytes(altered.read_bytes()[:-4] + b"1234")
    (run.folder / "weights" / fourth.name).write_bytes(b"")
    message = refusal("predict")
    assert "3 of its models" in message

    digits(*shlex.split(message.partition("finishes it: digits ")[2]), "--device", device)
    np.testing.assert_equal(numbers("tiny"), expected)
    rewritten = {name for name, moment in written_at().items() if moment != before[name]}
    assert rewritten == {gone.name, cut.name, altered.name, fourth.name}
    predictor = Predictor(dr.open_run("tiny"), run.models, "cpu")
    tolerance = 1e-6 if device == "cpu" else 0.05  # a card predicts with fewer bits than this CPU
    again = predictor.probabilities(run.task.test_images)
    np.testing.assert_allclose(again, predictor.test_probabilities(), atol=tolerance)


def train_on_a_slow_disk(learner):
    """Slow, so that a good share of the moments fall in the middle of a write."""
    sync = os.fsync
    os.fsync = lambda descriptor: (time.sleep(0.02), sync(descriptor))
    cross_validate(learner, folds=3, run="tiny")


@pytest.mark.skipif(os.name == "nt", reason="needs a fork server")
def test_killed_at_random_moments_it_resumes_to_the_same_numbers(learner, device):
    learner = learner | {"device": device, "jobs": 1 if device == "cpu" else 2}
    write_competition("data", *(array[:110] for array in real_digits()), test_rows=20)
    # Forked from a server that has done the imports, or they would take up nearly all moments.
    context = multiprocessing.get_context("forkserver")
    preload = ["pytest", "pandas", "scipy.stats", "torch._dynamo", "timm", "digit_recognizer.api"]
    context.set_forkserver_preload(preload)

    def started():
        shutil.rmtree("artifacts", ignore_errors=True)
        (process := context.Process(target=train_on_a_slow_disk, args=[learner])).start()
        while process.is_alive() and not Path("artifacts").exists():
            time.sleep(0.001)
        return process

    undisturbed, start = started(), time.monotonic()
    undisturbed.join()
    seconds, expected = time.monotonic() - start, numbers("tiny")
    moments, finished_counts = random.Random(str(learner)), set()
    parts = 10 if device == "cpu" else 2  # each process takes seconds to start a card
    for part in range(parts + 1):
        process = started()
        time.sleep(seconds * (part + moments.random()) / parts if part < parts else 0)
        while part == parts and process.is_alive() and not written_at():
            time.sleep(0.001)  # the last kill comes right after the first member
        process.kill()
        process.join()
        finished = written_at()
        finished_counts.add(len(finished))
        cross_validate(learner, folds=3, run="tiny")
        assert finished.items() <= written_at().items()
        np.testing.assert_equal(numbers("tiny"), expected)
        assert not list(Path("artifacts/tiny").rglob("*.partial"))
    assert len(finished_counts) > 1
