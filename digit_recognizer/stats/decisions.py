"""From probabilities to what is submitted. Each function fits such a rule on held-out rows.

Each is the best rule for calibrated probabilities, and not the one that happens to score best on
those rows. That one jumps with a few labels, which a comparison would take for a difference.
"""

from collections.abc import Callable

import numpy as np
import scipy

from . import scores
from .calibration import fit_temperature, with_temperature

Rule = Callable[[np.ndarray], np.ndarray]

LEAST_PROBABILITY = 1e-6  # a class that a fold never saw must not cost an endless log loss


def likeliest(targets: np.ndarray, probabilities: np.ndarray) -> Rule:
    if targets.ndim == 2:
        return _tags_above(np.array(0.5), targets)
    return lambda given: given.argmax(1)


def likeliest_of(targets: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Each row's likeliest class, or its likely tags: what counts as right or wrong."""
    return likeliest(targets, probabilities)(probabilities)


def calibrated(targets: np.ndarray, probabilities: np.ndarray) -> Rule:
    temperature, are_tags = fit_temperature(targets, probabilities), targets.ndim == 2
    floor, outcomes = LEAST_PROBABILITY, 2 if are_tags else probabilities.shape[1]
    return lambda given: (
        with_temperature(given, temperature, are_tags) * (1 - outcomes * floor) + floor
    )


def balanced(targets: np.ndarray, probabilities: np.ndarray) -> Rule:
    """As if all classes were equally common."""
    calibrate = calibrated(targets, probabilities)
    counts = calibrate(probabilities).sum(0) + 0.5
    return lambda given: (calibrate(given) / counts).argmax(1)


def most_macro_f1(targets: np.ndarray, probabilities: np.ndarray) -> Rule:
    """The class whose F1 gains most by the row: it gains where p is over half of that F1."""
    sure = (calibrate := calibrated(targets, probabilities))(probabilities)
    counts, f1, classes = sure.sum(0) + 0.5, np.zeros(sure.shape[1]), sure.shape[1]
    for _ in range(3):
        said = ((sure - f1 / 2) / counts).argmax(1)
        hits = np.bincount(said, sure[np.arange(len(said)), said], classes)
        f1 = 2 * hits / (counts + np.bincount(said, minlength=classes))
    return lambda given: ((calibrate(given) - f1 / 2) / counts).argmax(1)


def grade_boundaries(targets: np.ndarray, probabilities: np.ndarray) -> Rule:
    """The expected grade, stretched to the mean and spread of the true grades, and rounded."""
    calibrate, grades = calibrated(targets, probabilities), np.arange(probabilities.shape[1])
    expected, stretch, shift = calibrate(probabilities) @ grades, 1.0, 0.0
    if len(targets):
        stretch = targets.std() / max(expected.std(), 1e-9)
        shift = targets.mean() - stretch * expected.mean()
    return lambda given: (
        (calibrate(given) @ grades * stretch + shift).round().clip(0, grades[-1]).astype(int)
    )


def _centred(tags: np.ndarray, probabilities: np.ndarray) -> Rule:
    """Calibrated, and each tag's odds moved until it is expected as often as it occurs."""
    calibrate, shifts = calibrated(tags, probabilities), np.zeros(tags.shape[1])
    odds = scipy.special.logit(calibrate(probabilities))
    for _ in range(8):  # Newton's method, with a pull towards no shift for rare tags
        sure = scipy.special.expit(odds + shifts)
        shifts += (((tags - sure).sum(0) - shifts) / ((sure * (1 - sure)).sum(0) + 1)).clip(-1, 1)
    return lambda given: scipy.special.expit(scipy.special.logit(calibrate(given)) + shifts)


def _f1_thresholds(sure: np.ndarray) -> np.ndarray:
    """For each column, half of the best F1 to be expected (Lipton and others, 2014)."""
    hits = np.sort(sure, 0)[::-1].cumsum(0)
    if not len(sure):
        return np.full(sure.shape[1], 0.5)
    return (hits / (hits[-1] + np.arange(1, len(sure) + 1)[:, None])).max(0)


def _tags_above(thresholds: np.ndarray, targets: np.ndarray) -> Rule:
    never_bare = bool(len(targets) and targets.shape[1] > 1 and targets.any(1).all())
    return lambda given: (
        (given > thresholds) | never_bare & scores.marks(given.argmax(1), given.shape[1])
    )


def thresholds(targets: np.ndarray, probabilities: np.ndarray, *, each: bool = False) -> Rule:
    """For F1: one for all tags, or one for `each`. Of two classes, the second is the one tag."""
    if targets.ndim == 1:
        of_second = thresholds(targets[:, None] == 1, probabilities[:, 1:])
        return lambda given: of_second(given[:, 1:])[:, 0].astype(int)
    sure = (centre := _centred(targets, probabilities))(probabilities)
    decide = _tags_above(_f1_thresholds(sure if each else sure.reshape(-1, 1)), targets)
    return lambda given: decide(centre(given))


def top(count: int, targets: np.ndarray, probabilities: np.ndarray) -> Rule:
    return lambda given: np.argsort(-given, axis=1, kind="stable")[:, :count]
