"""Is recipe B better than recipe A, allowing for the luck of their training seeds?

A variance-components test of our own; docs/method.md derives it and gives its calibration.
"""

import math

import numpy as np
import scipy

from ..core import MARGIN
from . import ALPHA, Interval
from .groups import group_freedom, numbered, variance_of_sum
from .paired import Comparison, flips

# Rows that show no difference at all do not prove that there is none. With this much variance
# the interval is then as wide as Tango's.
LEAST_VARIANCE = 1.96**2
FEW_GROUPS = 25


def compare_recipes(
    correct_a: np.ndarray,
    correct_b: np.ndarray,
    folds: np.ndarray,
    groups: np.ndarray | None = None,
    *,
    gains: np.ndarray | None = None,
    name: str = "",
    margin: float = MARGIN,
) -> Comparison:
    """Each side is seeds × rows of booleans, with two seeds or more.

    `gains` is B less A for each row: between their average members, unless it is given.
    """
    rows, arms, groups = len(folds), (correct_a, correct_b), numbered(groups, len(folds))
    if min(map(len, arms)) < 2:
        raise ValueError("the spread between seeds cannot be measured from one seed")
    gains = correct_b.mean(0) - correct_a.mean(0) if gains is None else gains
    total, sums = float(gains.sum()), np.bincount(groups, gains)

    def between_seeds(parts: np.ndarray) -> float:
        counts = [np.stack([np.bincount(parts, seed) for seed in arm]) for arm in arms]
        return sum(count.var(0, ddof=1).sum() / len(count) for count in counts)

    seen = between_seeds(folds)
    excess = max(0.0, seen - between_seeds(groups))  # the rest is in the groups' variance already
    variance = max(
        variance_of_sum(gains, groups) + excess, LEAST_VARIANCE * (rows / len(sums)) ** 2
    )
    freedom, error = group_freedom(groups), math.sqrt(variance)
    if excess:
        seed_freedom = (folds.max() + 1) * sum(len(arm) - 1 for arm in arms)
        freedom = min(freedom, seed_freedom * (variance / seen) ** 2)

    def errors(level: float) -> float:
        return float(scipy.special.stdtrit(freedom, level)) * error

    def interval(level: float) -> Interval:
        reach = errors((1 + level) / 2)
        return max((total - reach) / rows, -1), min((total + reach) / rows, 1)

    # With few groups that differ, the sum moves in steps, and the plain tail is too thin.
    steps = np.abs(sums[np.abs(sums) > 1e-9])
    continuity = max(np.median(steps), np.abs(gains).max()) if 0 < len(steps) < FEW_GROUPS else 0
    p = float(2 * scipy.special.stdtr(freedom, -max(abs(total) - continuity, 0) / error))
    fixed, broken = flips(gains)
    return Comparison(
        name=name,
        test="seed-aware",
        rows=rows,
        fixed=fixed,
        broken=broken,
        difference=total / rows,
        interval=interval(0.95),
        interval_90=interval(0.90),
        unadjusted_p=p,
        p=p,
        smallest_visible=(errors(1 - ALPHA / 2) + errors(0.8)) / rows,
        margin=margin,
    )
