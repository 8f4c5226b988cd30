"""Which labels to doubt, and how many are wrong. docs/method.md gives the reasons."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from . import ALPHA, Interval
from .calibration import as_classes


def doubt(labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Each row's log-odds of the likeliest other class against its label, or its worst tag."""
    if labels.ndim == 2:
        return doubt(*as_classes(labels, probabilities)).reshape(labels.shape).max(1)
    logs = np.log(np.maximum(probabilities, 1e-300, dtype=np.float64))
    rows = np.arange(len(labels))
    of_label = logs[rows, labels]
    logs[rows, labels] = -np.inf
    return logs.max(1) - of_label


def rank_labels(labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """All rows, the most doubtful label first. The probabilities must be out-of-fold."""
    return np.argsort(-doubt(labels, probabilities), kind="stable")


@dataclass(frozen=True)
class Stratum:
    """A group of rows, of which a random sample (or all) was reviewed."""

    rows: int
    reviewed: int
    wrong: int
    undecided: int = 0

    def limits(self, alpha: float) -> tuple[int, int]:
        """Exact hypergeometric limits on the wrong labels among all the group's rows.

        Undecided rows count as right for the lower limit, and as wrong for the upper.
        """
        unseen, at_most = self.rows - self.reviewed, self.wrong + self.undecided
        if not (unseen and self.reviewed):
            return self.wrong, at_most + unseen

        drawn = scipy.stats.hypergeom

        def is_enough(total: int) -> bool:
            return drawn.sf(self.wrong - 1, self.rows, total, self.reviewed) > alpha / 2

        def is_too_many(total: int) -> bool:
            return drawn.cdf(at_most, self.rows, total, self.reviewed) <= alpha / 2

        totals = range(self.rows + 1)
        low = bisect_left(totals, True, key=is_enough)
        return low, bisect_left(totals, True, key=is_too_many) - 1


@dataclass(frozen=True)
class NoiseRate:
    """The share of all rows whose label is wrong."""

    estimate: float | None  # None while a stratum has no reviewed row
    interval: Interval

    @property
    def ceiling(self) -> Interval:
        """What a model that is never wrong would score against these labels."""
        return 1 - self.interval[1], 1 - self.interval[0]


def noise_rate(strata: Sequence[Stratum]) -> NoiseRate:
    """Adds up the strata's exact limits. Normal intervals fail here: most samples find nothing."""
    strata = [stratum for stratum in strata if stratum.rows]
    rows = sum(stratum.rows for stratum in strata)
    # A stratum that was reviewed in full has no sampling error, and uses none of ALPHA.
    sampled = sum(0 < stratum.reviewed < stratum.rows for stratum in strata)
    low, high = np.sum([stratum.limits(ALPHA / max(sampled, 1)) for stratum in strata], 0)
    estimate = None
    if all(stratum.reviewed for stratum in strata):
        estimate = sum(s.rows * s.wrong / s.reviewed for s in strata) / rows
    return NoiseRate(estimate, (float(low / rows), float(high / rows)))
