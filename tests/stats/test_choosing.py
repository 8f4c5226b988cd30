"""The winner's score, who could be the best, and fitted weights, where the truth is known."""

from itertools import combinations

import numpy as np
import pytest
from scipy import optimize, special, stats
from sklearn.metrics import log_loss

from digit_recognizer.stats.blending import beats_equal, fit_shares, fitted_shares
from digit_recognizer.stats.choosing import beaten, optimism
from digit_recognizer.stats.metrics import ACCURACY
from digit_recognizer.stats.paired import compare_predictions


def winners_errors(random, copies=1):
    """Of the plain and of the corrected score, among 50 runs that are all 90% right."""
    right = (random.random((50, 600 // copies)) < 0.9).repeat(copies, 1).astype(float)
    plain = right.mean(1).max()
    return plain - 0.9, plain - optimism(right, right, np.arange(600) // copies) - 0.9


@pytest.mark.parametrize("copies", [1, 4])
def test_the_corrected_score_of_the_best_of_50_equals_is_nearly_right(copies):
    random = np.random.default_rng(0)
    plain, corrected = np.mean(np.abs([winners_errors(random, copies) for _ in range(30)]), 0)
    assert plain > 0.02 and corrected < plain / 5


def test_a_clear_winner_keeps_its_score():
    right = (np.random.default_rng(0).random((10, 2000)) < np.c_[[0.95] + [0.8] * 9]).astype(float)
    assert optimism(right, right, None) < 0.001


def test_the_best_is_seldom_ruled_out_and_a_poor_run_always():
    random, pairs, losers = np.random.default_rng(0), list(combinations(range(4), 2)), []
    for _ in range(150):
        right = random.random((4, 400)) < np.c_[[0.9, 0.9, 0.9, 0.75]]
        losers.append(beaten(pairs, [compare_predictions(right[a], right[b]) for a, b in pairs], 4))
    assert np.mean([0 in own for own in losers]) <= 0.05 and all(3 in own for own in losers)


def predictions(random, labels, skills):
    signal = np.multiply.outer(skills, np.eye(4)[labels])
    return special.softmax(signal + random.normal(size=signal.shape), -1)


def test_the_weights_are_those_with_the_least_log_loss():
    labels = (random := np.random.default_rng(0)).integers(4, size=3000)
    parts = predictions(random, labels, [2.0, 1.5])

    def loss(values):
        mixed = np.tensordot([values[0], 1 - values[0]], parts, 1)
        return log_loss(labels, special.softmax(values[1] * np.log(mixed), 1))

    best = optimize.minimize(loss, [0.5, 2], bounds=[(0, 1), (0.1, 9)]).x[0]
    assert 0.55 < best < 0.9 and fit_shares(labels, parts)[0] == pytest.approx(best, abs=0.01)


def test_fitted_weights_leave_random_labels_at_chance_only_when_cross_fitted():
    random, folds, right = np.random.default_rng(0), np.arange(100) % 5, np.zeros(2, int)
    for _ in range(12):
        labels = random.integers(4, size=100)
        parts = predictions(random, labels, np.zeros(20))
        shares = fitted_shares(ACCURACY, labels, parts, folds)
        for i, by_row in enumerate((shares[folds], shares[np.full(100, -1)])):
            right[i] += np.sum(np.einsum("rp,prc->rc", by_row, parts).argmax(1) == labels)
    honest, naive = (stats.binomtest(int(n), 1200, 0.25, "greater").pvalue for n in right)
    assert honest > 0.01 and naive < 1e-6


@pytest.mark.parametrize(("skills", "times"), [([2.0, 2.0], range(2)), ([2.5, 0.3], [10])])
def test_equal_weights_stay_where_they_do_as_well(skills, times):
    random, folds, chosen = np.random.default_rng(0), np.arange(1000) % 5, 0
    for _ in range(10):
        labels = random.integers(4, size=1000)
        parts = predictions(random, labels, skills)
        shares = fitted_shares(ACCURACY, labels, parts, folds)
        chosen += beats_equal(ACCURACY, labels, parts, shares, folds, np.arange(1000))
    assert chosen in times


def test_a_part_that_helps_the_log_loss_but_adds_errors_is_dropped():
    labels, folds = (random := np.random.default_rng(0)).integers(4, size=6000), np.arange(6000) % 3
    weak = predictions(random, labels, [0.2])[0]
    # The strong one is right by a hair on half of the rows, and utterly wrong on a few.
    strong = np.eye(4)[(labels + (np.arange(6000) % 50 == 1)) % 4]
    strong[::2] = 0.52 * strong[::2] + 0.48 * np.roll(strong[::2], 1, 1)
    parts = np.array([strong, weak])
    assert 0.02 < fit_shares(labels, parts)[1] < 0.33
    assert (fitted_shares(ACCURACY, labels, parts, folds)[:, 1] == 0).all()
