"""Is B better than A? Tests on the same rows, with an interval and a verdict.

docs/method.md gives the formulas and the reasons.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy

from ..core import MARGIN
from . import ALPHA, Interval
from .groups import design_effect, numbered

# z(97.5%) + z(80%): an effect of this many standard errors is found 80% of the time.
DETECTABLE_ERRORS = 2.80


@dataclass(frozen=True)
class Comparison:
    """B against A. Differences are in the metric's own units, positive where B is better."""

    name: str
    test: str
    rows: int
    fixed: int | None  # None where the metric does not count rows as right or wrong
    broken: int | None
    difference: float
    interval: Interval
    interval_90: Interval
    unadjusted_p: float
    p: float
    smallest_visible: float
    margin: float
    metric: str = "accuracy"

    @property
    def verdict(self) -> str:
        if self.p < ALPHA:
            return "better" if self.difference > 0 else "worse"
        low, high = self.interval_90
        return "equivalent" if -self.margin < low and high < self.margin else "inconclusive"


def tango_interval(fixed: float, broken: float, rows: float, level: float = 0.95) -> Interval:
    """Tango's score interval for the difference of two paired proportions."""
    z = scipy.special.ndtri((1 + level) / 2)

    def lower_limit(b: float, c: float) -> float:
        # The score equation is multiplied through by its deviation, which can be zero.
        def excess(delta: float) -> float:
            linear = -b - c + (2 * rows - b + c) * delta
            constant = -c * delta * (1 - delta)
            q = (math.sqrt(max(linear**2 - 8 * rows * constant, 0)) - linear) / (4 * rows)
            variance = rows * (2 * q + delta * (1 - delta))
            return b - c - rows * delta - z * math.sqrt(max(variance, 0))

        if c == rows:
            return -1.0
        # The estimate itself is a root when no row, or every row, differs: stay just below it.
        return float(scipy.optimize.brentq(excess, -1, (b - c - 1e-3) / rows, xtol=1e-14))

    return lower_limit(fixed, broken), -lower_limit(broken, fixed)


def flips(gains: np.ndarray) -> tuple[int, int]:
    """How many rows B fixed, and how many it broke. A row counts by the share of seeds."""
    return round(float(gains.clip(0).sum())), round(float(-gains.clip(None, 0).sum()))


def sign_flip_p(sums: np.ndarray) -> float:
    """The exact chance of so large a total, if each group's sum were as likely to be negated.

    Where no sum is beyond ±1, that is McNemar's exact test.
    """
    chances = np.ones(1)  # of each total of the sums that come out positive
    for size, count in zip(*np.unique(np.abs(sums[sums != 0]), return_counts=True), strict=True):
        log_factorials = scipy.special.gammaln(np.arange(1, count + 2))
        log_ways = log_factorials[-1] - log_factorials - log_factorials[::-1]
        binomial = np.zeros(size * count + 1)
        binomial[::size] = np.exp(log_ways - count * math.log(2))
        chances = np.convolve(chances, binomial)
    smaller_side = min(sums[sums > 0].sum(), -sums[sums < 0].sum())
    return min(1.0, 2 * float(chances[: smaller_side + 1].sum()))


def compare_predictions(
    correct_a: np.ndarray,
    correct_b: np.ndarray,
    groups: np.ndarray | None = None,
    *,
    name: str = "",
    margin: float = MARGIN,
) -> Comparison:
    """Of two boolean arrays: a verdict on these predictions, not on their recipes."""
    rows, gains = len(correct_a), correct_b.astype(int) - correct_a
    groups, (fixed, broken) = numbered(groups, rows), flips(gains)
    p, effect = sign_flip_p(np.bincount(groups, gains).astype(int)), design_effect(gains, groups)
    worth = fixed / effect, broken / effect, rows / effect
    return Comparison(
        name=name,
        test="exact McNemar" + " by groups" * bool(np.bincount(groups, abs(gains)).max() > 1),
        rows=rows,
        fixed=fixed,
        broken=broken,
        difference=(fixed - broken) / rows,
        interval=tango_interval(*worth),
        interval_90=tango_interval(*worth, 0.90),
        unadjusted_p=p,
        p=p,
        # With few flips the normal formula promises too much, down to "0" for none at all:
        # the exact test needs 6 flips one way, and a mean of 8 gives those 80% of the time.
        smallest_visible=max(DETECTABLE_ERRORS * math.sqrt(worth[0] + worth[1]), 8) / worth[2],
        margin=margin,
    )


def holm_p(raw: Sequence[float]) -> list[float]:
    order = np.argsort(raw)
    stepped = np.maximum.accumulate(np.sort(raw) * np.arange(len(raw), 0, -1))
    return stepped.clip(0, 1)[order.argsort()].tolist()


def holm(comparisons: Sequence[Comparison]) -> list[Comparison]:
    """The same comparisons, with p adjusted for their being made together."""
    adjusted = holm_p([comparison.unadjusted_p for comparison in comparisons])
    return [replace(c, p=p) for c, p in zip(comparisons, adjusted, strict=True)]
