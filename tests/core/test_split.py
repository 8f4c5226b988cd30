from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import confusion_matrix

from digit_recognizer.core.plan import Plan
from digit_recognizer.core.recipe import Recipe
from digit_recognizer.core.split import deal


def random_keys(generator, count):
    return generator.integers(2**64, size=count, dtype=np.uint64)


@pytest.mark.parametrize("seed", range(20))
def test_folds_are_stratified_keep_copies_together_and_ignore_row_order(seed):
    generator = np.random.default_rng(seed)
    count, distinct = generator.integers(2, 8), generator.integers(10, 200)
    keys, labels = random_keys(generator, distinct), generator.geometric(0.4, distinct)
    folds = deal(keys, labels, np.arange(distinct), count)
    assert np.ptp(confusion_matrix(labels, folds, labels=range(30))[:, :count], axis=1).max() <= 1
    assert np.ptp(np.bincount(folds, minlength=count)) <= 1
    rows = generator.permutation(np.r_[:distinct, generator.integers(distinct, size=50)])
    assert (deal(keys[rows], labels[rows], rows, count) == folds[rows]).all()
    conflicting = deal(keys[rows], generator.permutation(labels[rows]), rows, count)
    assert len(set(zip(rows, conflicting, strict=True))) == distinct


@pytest.mark.parametrize("seed", range(20))
def test_groups_stay_whole_and_leave_no_fold_empty(seed):
    generator = np.random.default_rng(seed)
    count = generator.integers(2, 8)
    sizes = generator.integers(1, generator.choice([3, 50]), count + seed % 4 * 30)
    groups = np.repeat(np.arange(len(sizes)), sizes)
    keys, labels = random_keys(generator, len(groups)), generator.integers(3, size=len(groups))
    folds = deal(keys, labels, groups, count)
    assert len(set(zip(groups, folds, strict=True))) == len(sizes)
    assert set(folds) == set(range(count)) and np.ptp(np.bincount(folds)) <= sizes.max() + 4
    order = generator.permutation(len(groups))
    assert (deal(keys[order], labels[order], -groups[order], count) == folds[order]).all()


def test_patients_of_one_class_each_are_stratified():
    groups = np.repeat(np.arange(50), 8)
    labels = (groups < 10).astype(int)
    folds = deal(random_keys(np.random.default_rng(0), 400), labels, groups, 5)
    assert np.bincount(folds, labels).tolist() == [16] * 5


def test_rows_keep_their_earlier_folds_and_new_copies_join_them():
    generator = np.random.default_rng(0)
    keys, labels = random_keys(generator, 120), generator.integers(3, size=120)
    earlier = np.r_[generator.integers(4, size=100), [-1] * 20]
    earlier[:2] = 0, 1
    groups = np.r_[0, 0, 2:110, 10:20]
    folds = deal(keys, labels, groups, 4, earlier)
    assert (folds[2:100] == earlier[2:100]).all() and folds.min() == 0
    assert (folds[110:] == folds[10:20]).all() and folds[0] == folds[1]


def test_each_member_has_its_own_random_stream():
    plans = [replace(Plan(Recipe(), folds=3), seed=seed) for seed in range(3)]
    assert len({plan.seed_of(member) for plan in plans for member in plan.members}) == 18
