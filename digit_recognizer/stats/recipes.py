"""Is recipe B better than recipe A, allowing for the luck of their training seeds?

A variance-components test of our own; docs/method.md derives it and gives its calibration.
"""

import math
from dataclasses import replace

import numpy as np
import scipy

from ..core import MARGIN
from . import ALPHA, Interval
from .groups import design_effect, group_freedom, numbered, variance_of_sum
from .metrics import Metric
from .paired import Comparison, compare_predictions, flips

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
    """Each side is seeds × rows of scores. With one seed, the verdict is on those models alone.

    `gains` is B less A for each row: between their average members, unless it is given.
    """
    rows, groups = len(folds), numbered(groups, len(folds))
    arms = (correct_a, correct_b) if min(len(correct_a), len(correct_b)) > 1 else ()
    gains = correct_b.mean(0) - correct_a.mean(0) if gains is None else gains
    total, sums = float(gains.sum()), np.bincount(groups, gains)

    def between_seeds(parts: np.ndarray) -> float:
        counts = [np.stack([np.bincount(parts, seed) for seed in arm]) for arm in arms]
        return sum(count.var(0, ddof=1).sum() / len(count) for count in counts)

    seen = between_seeds(folds)
    excess = max(0.0, seen - between_seeds(groups))  # the rest is in the groups' variance already
    least = LEAST_VARIANCE * min(rows / len(sums), design_effect(gains, groups)) ** 2
    variance = max(variance_of_sum(gains, groups) + excess, least)
    freedom, error = group_freedom(groups), math.sqrt(variance)
    if excess:
        seed_freedom = (folds.max() + 1) * sum(len(arm) - 1 for arm in arms)
        freedom = min(freedom, seed_freedom * (variance / seen) ** 2)

    are_counts = correct_a.dtype == bool
    most = 1 if are_counts else math.inf

    def errors(level: float) -> float:
        return float(scipy.special.stdtrit(freedom, level)) * error

    def interval(level: float) -> Interval:
        reach = errors((1 + level) / 2)
        return max((total - reach) / rows, -most), min((total + reach) / rows, most)

    # With few groups that differ, the sum moves in steps, and the plain tail is too thin.
    steps = np.abs(sums[np.abs(sums) > max(0.01 * np.abs(gains).max(), 1e-9)])
    continuity = max(np.median(steps), np.abs(gains).max()) if 0 < len(steps) < FEW_GROUPS else 0
    p = float(2 * scipy.special.stdtr(freedom, -max(abs(total) - continuity, 0) / error))
    fixed, broken = flips(gains) if are_counts else (None, None)
    return Comparison(
        name=name,
        test="seed-aware" if arms else "paired t" + " by groups" * (len(sums) < rows),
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


def compare_scores(
    metric: Metric,
    a: np.ndarray,
    b: np.ndarray,
    groups: np.ndarray | None,
    name: str,
    margin: float | None = None,
    folds: np.ndarray | None = None,
    ensembles: tuple[np.ndarray, np.ndarray] | None = None,
) -> Comparison:
    """Of two sets of rows' scores or, given their `folds`, of two runs' seeds × rows.

    With `ensembles`, the difference is theirs, and the seeds only tell how far luck reaches.
    """
    margin = margin or metric.margin
    if folds is None and a.dtype == bool:
        found = compare_predictions(a, b, groups, name=name, margin=margin)
    else:
        gains = None if ensembles is None else metric.sign * (ensembles[1] * 1.0 - ensembles[0])
        a, b = (np.atleast_2d(side if metric.sign > 0 else -side) for side in (a, b))
        folds = np.zeros(a.shape[1], int) if folds is None else folds
        found = compare_recipes(a, b, folds, groups, gains=gains, name=name, margin=margin)
    return replace(found, metric=metric.name)
