"""Copies, and one writer's images, are not independent evidence: the group is the unit."""

import numpy as np
import scipy

from . import ALPHA


def numbered(groups: np.ndarray | None, rows: int) -> np.ndarray:
    """Groups counted from 0. Without any, each row is its own."""
    return np.arange(rows) if groups is None else np.unique(groups, return_inverse=True)[1]


def group_freedom(groups: np.ndarray) -> float:
    """Degrees of freedom, which a few large groups among small ones lower (Kish's count)."""
    return max(len(groups) ** 2 / np.square(np.bincount(groups)).sum() - 1, 1)


def variance_of_sum(values: np.ndarray, groups: np.ndarray) -> float:
    """From the groups' sums. For rows on their own it is Σv² − (Σv)² / n."""
    rows, sizes = len(values), np.bincount(groups)
    spread = np.square(np.bincount(groups, values - values.mean())).sum()
    # The mean is taken from these very groups, and leans towards the large ones.
    return float(spread * (1 - 1 / rows) / max(1 - np.square(sizes / rows).sum(), 1 / rows))


def design_effect(values: np.ndarray, groups: np.ndarray) -> float:
    """How many of these rows are worth one independent row (after Korn and Graubard, 1998)."""
    rows, sizes = len(values), np.bincount(groups)
    if len(sizes) in (rows, 1) or not values.var():
        return rows / len(sizes)
    seen = variance_of_sum(values, groups) / (rows * values.var())
    few, many = scipy.special.stdtrit([group_freedom(groups), rows - 1], 1 - ALPHA / 2)
    # Few groups leave it uncertain, but no group is worth less than one row.
    as_if_copies = max(np.square(sizes).sum() / rows, seen * (1 - 1 / len(sizes)) / (1 - 1 / rows))
    return float(min(max(seen, 1) * (few / many) ** 2, as_if_copies))


def agreement_effect(values: np.ndarray, groups: np.ndarray) -> float:
    """The same from how far rows agree within groups, which the luck of large ones cannot hide."""
    rows, sizes = len(values), np.bincount(groups)
    if len(sizes) == rows:
        return 1.0
    within = np.square(values - (np.bincount(groups, values) / sizes)[groups]).sum()
    agreement = 1 - within / (rows - len(sizes)) / max(values.var(ddof=1), 1e-12)
    return float(1 + (np.square(sizes).sum() / rows - 1) * agreement)
