"""Weights for a blend. Those that score a fold are fitted on the other folds."""

import numpy as np
import scipy

from .calibration import as_classes
from .groups import numbered, variance_of_sum
from .metrics import Metric, metric_named

LEAST_SHARE = 0.01  # a part with less is not worth predicting with
WEAK = 1.5  # times the best part's error
MOST_VALUES = 2_000_000  # of each part; more rows would not change so few weights


def _minor(shares: np.ndarray) -> list[int]:
    return [part for part in shares.argsort().tolist() if 0 < shares[part] < shares.max() / 2]


def _without(shares: np.ndarray, part: int) -> np.ndarray:
    return shares * (np.arange(len(shares)) != part) / (1 - shares[part])


def fit_shares(targets: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """Those with the least log loss, at the best temperature. `parts` is runs × rows × classes.

    Log loss serves every metric: weights that follow a count of errors jump with single rows.
    """
    if len(parts) == 1:
        return np.ones(1)
    step = parts[0].size // MOST_VALUES + 1
    labels = as_classes(targets[::step], parts[0, ::step])[0]
    # Classes first, which makes the sums over them several times faster.
    given = np.array([as_classes(targets, part[::step])[1].T for part in parts], np.float32)
    rows, flat = np.arange(len(labels)), given.reshape(len(parts), -1)

    def loss(shares: np.ndarray, sharpness: float) -> tuple[float, np.ndarray, float]:
        """Summed over the rows, with its slope by each share and by the sharpness."""
        mixed = (shares.astype(np.float32) @ flat).reshape(given.shape[1:]) + 1e-7
        logs = np.log(mixed)
        logs -= logs.max(0)
        errors = np.exp(sharpness * logs)
        totals = errors.sum(0)
        value = np.log(totals).sum(dtype=float) - sharpness * logs[labels, rows].sum(dtype=float)
        errors /= totals
        errors[labels, rows] -= 1
        by_share = sharpness * (flat @ (errors / mixed).ravel())
        return value, by_share, (errors * logs).sum(dtype=float)

    def with_priors(values: np.ndarray) -> tuple[float, np.ndarray]:
        """Imaginary rows pull towards equal shares and no sharpening, in case rows are few."""
        shares, sharpness = scipy.special.softmax(values[1:]), float(np.exp(values[0]))
        value, by_share, by_sharpness = loss(shares, sharpness)
        value += values[0] ** 2 / 2 - np.log(shares).sum() / 2
        slope = shares * (by_share - shares @ by_share) + (len(shares) * shares - 1) / 2
        return value, np.append(sharpness * by_sharpness + values[0], slope)

    start = np.zeros(len(parts) + 1)
    bounds = [(-6, 6)] * len(start)
    best = scipy.optimize.minimize(
        with_priors, start, jac=True, bounds=bounds, tol=1e-6, options={"maxiter": 50}
    )
    shares, sharpness = scipy.special.softmax(best.x[1:]), float(np.exp(best.x[0]))
    # A minor part stays only if it gains more than chance would (Akaike's criterion).
    for part in _minor(shares):
        without = _without(shares, part)
        if (
            shares[part] < LEAST_SHARE
            or loss(without, sharpness)[0] < loss(shares, sharpness)[0] + 1
        ):
            shares = without
    return shares


def _without_harmful(
    metric: Metric, targets: np.ndarray, parts: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    """A weak part can soften a strong one's confident errors, and yet add to their number."""

    def score(own: np.ndarray) -> float:
        mixed = np.tensordot(own.astype(np.float32), parts, 1)
        return metric.sign * metric.score(targets, metric.fit(targets, mixed)(mixed)).mean()

    # One that is unsure of everything can have a large share, and still little say.
    errors = (metric.sign > 0) - np.array([score(alone) for alone in np.eye(len(parts))])
    weak = np.flatnonzero(errors > WEAK * errors.min()).tolist()
    for part in dict.fromkeys([*_minor(shares), *weak]):
        if 0 < shares[part] < 0.999:
            shares = max(shares, _without(shares, part), key=score)
    return shares


def fitted_shares(
    metric: Metric, targets: np.ndarray, parts: np.ndarray, folds: np.ndarray
) -> np.ndarray:
    """A line for each fold, fitted without it; and a last, fitted on all rows."""
    others = (folds != fold for fold in range(folds.max() + 2))
    samples = ((targets[rows], parts[:, rows]) for rows in others)
    return np.array([_without_harmful(metric, *own, fit_shares(*own)) for own in samples])


def beats_equal(
    metric: Metric,
    targets: np.ndarray,
    parts: np.ndarray,
    shares: np.ndarray,
    folds: np.ndarray,
    groups: np.ndarray,
) -> bool:
    """By more than a standard error in the metric, and in log loss too."""
    blends = parts.mean(0), np.einsum("rp,prc->rc", shares[folds], parts)

    def gains(by: Metric) -> np.ndarray:
        equal, fitted = (by.by_row(targets, blend, folds).astype(float) for blend in blends)
        return by.sign * (fitted - equal)

    found = gains(metric)
    error = variance_of_sum(found, numbered(groups, len(found))) ** 0.5
    return bool(found.sum() > error and gains(metric_named("log-loss")).sum() > 0)
