"""From probabilities to what is submitted. Each function fits such a rule on held-out rows."""

from collections.abc import Callable

import numpy as np

from . import scores
from .calibration import fit_temperature, with_temperature

Rule = Callable[[np.ndarray], np.ndarray]

LEAST_PROBABILITY = 1e-6  # a class that a fold never saw must not cost an endless log loss
FEWEST_FOR_A_THRESHOLD = 30  # rows with a tag; a rarer one takes the threshold of all tags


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


def _best_of(
    rules: list[Rule], score: Callable, targets: np.ndarray, probabilities: np.ndarray
) -> Rule:
    """The first of equals, which is also the one for a model that held no rows out."""
    if not len(targets):
        return rules[0]
    return max(rules, key=lambda rule: round(score(targets, rule(probabilities)).mean(), 9))


def favouring_rare(score: Callable, targets: np.ndarray, probabilities: np.ndarray) -> Rule:
    """Probabilities are divided by a power of their class's frequency: one number to fit."""
    calibrate = calibrated(targets, probabilities)
    counts = np.bincount(targets, minlength=probabilities.shape[1]) + 1.0

    def rule(power: float) -> Rule:
        return lambda given: (given / counts**power).argmax(1)

    rules = list(map(rule, (0, 0.25, 0.5, 0.75, 1)))
    best = _best_of(rules, score, targets, calibrate(probabilities))
    return lambda given: best(calibrate(given))


def grade_boundaries(targets: np.ndarray, probabilities: np.ndarray) -> Rule:
    """The expected grade, stretched from the mean and rounded.

    For calibrated probabilities that is the rule with the best kappa, at a stretch of 1 / kappa.
    One number is far steadier to fit than a boundary between each two grades.
    """
    calibrate, grades = calibrated(targets, probabilities), np.arange(probabilities.shape[1])
    mean = targets.mean() if len(targets) else 0

    def rule(stretch: float) -> Rule:
        return lambda expected: (
            (mean + stretch * (expected - mean)).round().clip(0, grades[-1]).astype(int)
        )

    rules = list(map(rule, 1.1 ** np.arange(16)))
    best = _best_of(rules, scores.kappa, targets, calibrate(probabilities) @ grades)
    return lambda given: best(calibrate(given) @ grades)


def _f1_threshold(is_true: np.ndarray, given: np.ndarray) -> float:
    if not is_true.any():
        return 0.5
    order = np.argsort(-given, kind="stable")
    ranked = np.append(given[order], 0)
    f1 = is_true[order].cumsum() / (is_true.sum() + np.arange(1, len(given) + 1))
    last = np.argmax(f1 * (ranked[:-1] > ranked[1:]))
    return float(ranked[last : last + 2].mean())


def _tags_above(thresholds: np.ndarray, targets: np.ndarray) -> Rule:
    never_bare = bool(len(targets) and targets.any(1).all())
    return lambda given: (
        (given > thresholds) | never_bare & scores.marks(given.argmax(1), given.shape[1])
    )


def one_threshold(targets: np.ndarray, probabilities: np.ndarray) -> Rule:
    if targets.ndim == 2:
        return _tags_above(np.array(_f1_threshold(targets.ravel(), probabilities.ravel())), targets)
    threshold = _f1_threshold(targets == 1, probabilities[:, 1])
    return lambda given: (given[:, 1] > threshold).astype(int)


def threshold_for_each(targets: np.ndarray, probabilities: np.ndarray) -> Rule:
    shared = _f1_threshold(targets.ravel(), probabilities.ravel())
    thresholds = [
        _f1_threshold(is_true, given) if is_true.sum() >= FEWEST_FOR_A_THRESHOLD else shared
        for is_true, given in zip(targets.T, probabilities.T, strict=True)
    ]
    return _tags_above(np.array(thresholds), targets)


def top(count: int, targets: np.ndarray, probabilities: np.ndarray) -> Rule:
    return lambda given: np.argsort(-given, axis=1, kind="stable")[:, :count]
