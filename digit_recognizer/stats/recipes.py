"""Is recipe B better than recipe A, allowing for the luck of their training seeds?

A variance-components test of our own; docs/method.md derives it and gives its calibration.
"""

import math

import numpy as np
from scipy import stats

from . import ALPHA, MARGIN, Interval
from .paired import Comparison

# Rows that show no difference at all do not prove that there is none. With this much variance
# the interval is then as wide as Tango's.
LEAST_VARIANCE = stats.norm.ppf(1 - ALPHA / 2) ** 2
FEW_ROWS = 25


def compare_recipes(
    correct_a: np.ndarray,
    correct_b: np.ndarray,
    folds: np.ndarray,
    *,
    ensemble_flips: tuple[int, int] = (0, 0),
    name: str = "",
    margin: float = MARGIN,
) -> Comparison:
    """Each side is seeds × rows of booleans, with two seeds or more. The flips only describe."""
    rows, arms = len(folds), (correct_a, correct_b)
    if min(map(len, arms)) < 2:
        raise ValueError("the spread between seeds cannot be measured from one seed")
    gains = correct_b.mean(0) - correct_a.mean(0)
    total = float(gains.sum())
    between_rows = float(np.square(gains).sum()) - total**2 / rows

    between_seeds = expected_from_rows = 0.0
    for arm in arms:
        counts = np.stack([np.bincount(folds, weights=seed) for seed in arm])
        between_seeds += counts.var(0, ddof=1).sum() / len(arm)
        expected_from_rows += arm.var(0, ddof=1).sum() / len(arm)

    excess = max(0.0, between_seeds - expected_from_rows)
    variance = max(between_rows + excess, LEAST_VARIANCE)
    freedom = math.inf
    if excess:
        seed_freedom = (folds.max() + 1) * sum(len(arm) - 1 for arm in arms)
        freedom = seed_freedom * (variance / between_seeds) ** 2
    error = math.sqrt(variance)

    def interval(level: float) -> Interval:
        reach = float(stats.t.ppf((1 + level) / 2, freedom)) * error
        return max((total - reach) / rows, -1), min((total + reach) / rows, 1)

    # With few rows that differ, the sum moves in steps, and the plain tail is too thin.
    continuity = np.abs(gains).max() if np.count_nonzero(gains) < FEW_ROWS else 0
    p = float(2 * stats.t.sf(max(abs(total) - continuity, 0) / error, freedom))
    return Comparison(
        name=name,
        test="seed-aware",
        rows=rows,
        fixed=ensemble_flips[0],
        broken=ensemble_flips[1],
        difference=total / rows,
        interval=interval(0.95),
        interval_90=interval(0.90),
        unadjusted_p=p,
        p=p,
        smallest_visible=float(stats.t.ppf([1 - ALPHA / 2, 0.8], freedom).sum()) * error / rows,
        margin=margin,
    )
