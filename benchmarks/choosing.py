"""How right the corrected score of a sweep's winner is, and the stars of a ranking.

python benchmarks/choosing.py

Simulated runs of equally good recipes. A row has its difficulty, which all runs share, and each
run its own noise; `alike` is the share of the first.
"""

from itertools import combinations

import numpy as np
from scipy import special

from digit_recognizer.stats.choosing import beaten, optimism
from digit_recognizer.stats.paired import compare_predictions

SWEEPS = 200
WORLDS = [(42_000, 0.0045, 0.96), (4_000, 0.1, 0.8), (500, 0.2, 0.0)]  # rows, error rate, alike


def runs(
    random: np.random.Generator, count: int, rows: int, rate: float, alike: float
) -> np.ndarray:
    """Runs × rows: whether each is right."""
    difficulty = alike**0.5 * random.standard_normal(rows)
    chance = special.ndtr((special.ndtri(rate) + difficulty) / (1 - alike) ** 0.5)
    return random.random((count, rows)) > chance


def report(rows: int, rate: float, alike: float) -> str:
    random, errors, is_starred = np.random.default_rng(0), [], []
    pairs = [pair for pair in combinations(range(10), 2) if pair[0] == 0]
    for _ in range(SWEEPS):
        right = runs(random, 50, rows, rate, alike)
        # What these rows' difficulty does to all runs alike is no fault of the choice.
        plain, scores = right.mean(1).max() - right.mean(), right.astype(float)
        errors.append([plain, plain - optimism(scores, scores, None)])
        tests = [compare_predictions(right[a], right[b]) for a, b in pairs]
        is_starred.append(0 not in beaten(pairs, tests, 10))
    bias, spread = 100 * np.mean(errors, 0), 100 * np.sqrt(np.mean(np.square(errors), 0))
    return (
        f"{rows:,} rows, {rate:.2%} wrong: too high by {bias[0]:.4f} pp, corrected {bias[1]:+.4f} "
        f"({abs(bias[1]) / bias[0]:.0%}); root mean square {spread[0]:.4f} and {spread[1]:.4f} "
        f"({spread[1] / spread[0]:.0%}); one of 10 equals is starred {np.mean(is_starred):.1%}"
    )


if __name__ == "__main__":
    for world in WORLDS:
        print(report(*world), flush=True)
