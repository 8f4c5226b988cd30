"""How often one set of predictions is right, and where it goes wrong."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Self

import numpy as np

from ..core import Number
from . import ALPHA, Interval
from .groups import agreement_effect, design_effect, numbered


@dataclass(frozen=True, repr=False, eq=False)
class Accuracy(Number):
    correct: int
    rows: int
    design_effect: float = 1.0

    def __new__(cls, correct: int, rows: int, design_effect: float = 1.0) -> Self:
        return super().__new__(cls, correct / rows if rows else math.nan)

    def __getnewargs__(self) -> tuple:
        return self.correct, self.rows

    @classmethod
    def of(cls, is_correct: np.ndarray, groups: np.ndarray | None = None) -> Accuracy:
        groups = numbered(groups, len(is_correct))
        effect = max(design_effect(is_correct, groups), agreement_effect(is_correct, groups))
        return cls(int(is_correct.sum()), len(is_correct), effect)

    @property
    def errors(self) -> int:
        return self.rows - self.correct

    @property
    def interval(self) -> Interval:
        """Wilson's 95% interval, for as many independent rows as these are worth."""
        errors = NormalDist().inv_cdf(1 - ALPHA / 2)
        return wilson(self.value, self.rows / self.design_effect, errors)


def wilson(share: float, rows: float, errors: float) -> Interval:
    """The shares that lie within so many of their own standard errors of this one."""
    pull = errors**2 / rows
    centre, reach = share + pull / 2, (pull * share * (1 - share) + pull**2 / 4) ** 0.5
    low, high = (centre - reach) / (1 + pull), (centre + reach) / (1 + pull)
    return float(max(low, 0)), float(min(high, 1))


def confusion(labels: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Counts, with the label down the rows and the prediction along the columns."""
    return np.bincount(labels * classes + predicted, minlength=classes**2).reshape(classes, -1)


def commonest_confusions(counts: np.ndarray) -> list[tuple[int, int, int]]:
    """The five largest, as (label, prediction, count)."""
    pairs = [(int(i), int(j), int(counts[i, j])) for i, j in np.argwhere(counts) if i != j]
    return sorted(pairs, key=lambda pair: -pair[2])[:5]


def consensus_errors(labels: np.ndarray, predicted_by_seed: np.ndarray) -> np.ndarray:
    """Rows where every seed gives the same wrong answer. A count of these is no noise rate."""
    first = predicted_by_seed[0]
    agree = (predicted_by_seed == first).all(0).reshape(len(labels), -1).all(1)
    return np.flatnonzero(agree & (first != labels).reshape(len(labels), -1).any(1))
