"""What choosing the best of several runs does to its score, and which ones could be the best."""

from collections.abc import Sequence

import numpy as np

from . import ALPHA
from .groups import numbered
from .paired import Comparison

RESAMPLES, AT_ONCE = 1000, 100


def optimism(chosen_by: np.ndarray, scores: np.ndarray, groups: np.ndarray | None) -> float:
    """By how much the winner's mean is too high for its having been chosen.

    Both are runs × rows, with higher better. The choice is made again on resampled groups, and
    scored on the groups left out (Tsamardinos, Greasidou and Borboudakis, 2018).
    """
    groups, rows = numbered(groups, scores.shape[1]), scores.shape[1]
    # What all runs share in a row adds only noise, and most rows have nothing else.
    choice, gains = (
        np.stack([np.bincount(groups, run) for run in given - given.mean(0)], 1)
        for given in (chosen_by, scores)
    )
    plain = gains[:, choice.sum(0).argmax()].sum()
    differs = choice.any(1) | gains.any(1)
    choice, gains, random, left_out = choice[differs], gains[differs], np.random.default_rng(0), []
    for _ in range(RESAMPLES // AT_ONCE):
        drawn = random.poisson(1, (AT_ONCE, len(gains)))
        left_out.append(((drawn == 0) @ gains)[np.arange(AT_ONCE), (drawn @ choice).argmax(1)])
    lead = max(0.0, np.mean(left_out) * np.e)  # over the average run; 1 group in e is left out
    # Among equals that lead is itself noise, so it counts only as far as it stands out of it.
    noise = np.square(gains).sum(0).mean() / 2
    return max(0.0, float(plain - (lead and lead**3 / (lead**2 + noise))) / rows)


def beaten(pairs: Sequence[tuple[int, int]], comparisons: Sequence[Comparison], runs: int) -> set:
    """The runs that another beats, one-sidedly among its rivals (Hsu, 1984, with Bonferroni).

    A run that is truly the best is named here at most 5% of the time, however many there are.
    """
    return {
        a if comparison.difference > 0 else b
        for (a, b), comparison in zip(pairs, comparisons, strict=True)
        if comparison.unadjusted_p / 2 * max(runs - 1, 2) < ALPHA
    }
