"""Tests that fail if a member learns anything from the rows that score it."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import confusion_matrix
from support import TINY, TINY_SETTINGS, digits, real_digits, refusal, write_competition, write_csv

import digit_recognizer as dr
from digit_recognizer.datasets.competition import image_keys
from digit_recognizer.runs import trainer
from digit_recognizer.runs.folds import assign_folds

NO_AUGMENTATION = dict.fromkeys(["rotate", "zoom", "shift", "shear", "elastic"], 0)


def cross_validate(data, device, **options):
    return dr.cross_validate(data, "quick", jobs=1, device=device, **TINY_SETTINGS | options)


def memorise_random_labels(copies, device):
    pixels, labels = real_digits()[0][:200], np.random.default_rng(0).integers(10, size=200)
    write_competition("data", np.tile(pixels, (copies, 1)), np.tile(labels, copies), test_rows=0)
    run = cross_validate("data", device, folds=2, seeds=1, epochs=25, **NO_AUGMENTATION)
    assert min(member.history[-1].accuracy for member in run.members.values()) > 0.9
    return stats.binomtest(run.oof_accuracy.correct // copies, 200, 0.1, "greater").pvalue


@pytest.mark.parametrize("copies", [1, 2])
def test_random_labels_stay_at_chance(copies, device):
    assert memorise_random_labels(copies, device) > 0.01


def test_that_test_does_catch_copies_on_both_sides_of_a_fold(monkeypatch):
    monkeypatch.setattr(trainer, "assign_folds", lambda keys, *_: np.arange(len(keys)) // 200)
    assert memorise_random_labels(2, "cpu") < 1e-9


@pytest.mark.parametrize("settings", [{}, {"patience": 1}, {"schedule": "plateau", "average": 0.5}])
@pytest.mark.parametrize("changed", ["labels", "train_images"])
def test_a_folds_rows_do_not_reach_its_members(monkeypatch, settings, changed, device):
    data = dr.load(write_competition("data"))
    options = {"folds": 2, "seeds": 1, "epochs": 4, **settings}
    before = cross_validate(data, device, **options)
    monkeypatch.setattr(trainer, "assign_folds", lambda *_: before.folds)
    values = getattr(data, changed).copy()
    values[before.folds == 0] = values[before.folds == 0][::-1] // 2
    after = cross_validate(replace(data, **{changed: values}), device, **options)
    np.testing.assert_equal(after.members[0, 0].weights, before.members[0, 0].weights)
    with pytest.raises(AssertionError):
        np.testing.assert_equal(after.members[1, 0].weights, before.members[1, 0].weights)


def test_members_keep_their_last_epoch_and_have_their_own_random_stream(trained):
    run = dr.open_run("tiny")
    assert {member.kept_epoch for member in run.members.values()} == {2}
    plans = [replace(run.plan, seed=seed) for seed in range(3)]
    assert len({plan.seed_of(member) for plan in plans for member in plan.members}) == 18


def test_the_answer_key_chooses_nothing(trained):
    honest = digits("evaluate-cv", "--write-submission", "--json").json
    submission = Path("submission_cv.csv").read_bytes()
    write_csv("data/solution.csv", ["ImageId", "Label"], [(i + 1, i % 10) for i in range(60)])
    scrambled = digits("evaluate-cv", "--write-submission", "--json").json
    assert Path("submission_cv.csv").read_bytes() == submission
    assert scrambled["test_accuracy"] < 0.3 < honest["test_accuracy"]


def test_no_submission_from_training_on_the_test_images():
    rows = np.r_[:200, :40]
    write_competition("data", *(array[rows] for array in real_digits()), test_rows=40)
    assert "40 of the 40 test images" in refusal("run", *TINY)
    assert not Path("artifacts").exists()
    digits("train-cv", *TINY, "--folds", 2, "--seeds", 1)
    assert "40 of the 40 test images" in refusal("predict")
    assert "test_accuracy" not in digits("evaluate-cv", "--json").json


@pytest.mark.parametrize("seed", range(20))
def test_folds_are_stratified_keep_copies_together_and_ignore_row_order(seed):
    generator = np.random.default_rng(seed)
    count, distinct = generator.integers(2, 8), generator.integers(10, 200)
    keys = image_keys(generator.integers(256, size=(distinct, 1, 4, 4), dtype=np.uint8))
    labels = generator.geometric(0.4, distinct)
    folds = assign_folds(keys, labels, count)
    assert np.ptp(confusion_matrix(labels, folds, labels=range(30))[:, :count], axis=1).max() <= 1
    assert np.ptp(np.bincount(folds, minlength=count)) <= 1
    rows = generator.permutation(np.r_[:distinct, generator.integers(distinct, size=50)])
    assert (assign_folds(keys[rows], labels[rows], count) == folds[rows]).all()
    conflicting = assign_folds(keys[rows], generator.permutation(labels[rows]), count)
    assert len(set(zip(rows, conflicting, strict=True))) == distinct
