"""Is B better than A? Tests on the same rows, with an interval and a verdict.

docs/method.md gives the formulas and the reasons.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize, stats
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests

from . import ALPHA, MARGIN, Interval

# z(97.5%) + z(80%): an effect of this many standard errors is found 80% of the time.
DETECTABLE_ERRORS = 2.80


@dataclass(frozen=True)
class Comparison:
    """B against A. Differences are fractions of the rows, positive where B is better."""

    name: str
    test: str
    rows: int
    fixed: int
    broken: int
    difference: float
    interval: Interval
    interval_90: Interval
    unadjusted_p: float
    p: float
    smallest_visible: float
    margin: float

    @property
    def verdict(self) -> str:
        if self.p < ALPHA:
            return "better" if self.difference > 0 else "worse"
        low, high = self.interval_90
        return "equivalent" if -self.margin < low and high < self.margin else "inconclusive"


def tango_interval(fixed: int, broken: int, rows: int, *, level: float = 0.95) -> Interval:
    """Tango's score interval for the difference of two paired proportions."""
    z = stats.norm.ppf((1 + level) / 2)

    def lower_limit(b: int, c: int) -> float:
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
        return float(optimize.brentq(excess, -1, (b - c - 1e-3) / rows, xtol=1e-14))

    return lower_limit(fixed, broken), -lower_limit(broken, fixed)


def flips(correct_a: np.ndarray, correct_b: np.ndarray) -> tuple[int, int]:
    """How many rows B fixed, and how many it broke."""
    return int((correct_b & ~correct_a).sum()), int((correct_a & ~correct_b).sum())


def compare_predictions(
    correct_a: np.ndarray, correct_b: np.ndarray, *, name: str = "", margin: float = MARGIN
) -> Comparison:
    """Exact McNemar on two boolean arrays: a verdict on these predictions, not on their recipes."""
    rows = len(correct_a)
    fixed, broken = flips(correct_a, correct_b)
    p = float(mcnemar([[0, fixed], [broken, 0]], exact=True).pvalue)
    return Comparison(
        name=name,
        test="exact McNemar",
        rows=rows,
        fixed=fixed,
        broken=broken,
        difference=(fixed - broken) / rows,
        interval=tango_interval(fixed, broken, rows),
        interval_90=tango_interval(fixed, broken, rows, level=0.90),
        unadjusted_p=p,
        p=p,
        # With few flips the normal formula promises too much, down to "0" for none at all:
        # the exact test needs 6 flips one way, and a mean of 8 gives those 80% of the time.
        smallest_visible=max(DETECTABLE_ERRORS * math.sqrt(fixed + broken), 8) / rows,
        margin=margin,
    )


def holm(comparisons: Sequence[Comparison]) -> list[Comparison]:
    """The same comparisons, with p adjusted for their being made together."""
    if not comparisons:
        return []
    adjusted = multipletests([c.unadjusted_p for c in comparisons], method="holm")[1]
    return [replace(c, p=float(p)) for c, p in zip(comparisons, adjusted, strict=True)]
