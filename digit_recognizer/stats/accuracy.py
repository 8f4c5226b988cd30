"""How often one set of predictions is right, and where it goes wrong."""

from dataclasses import dataclass

import numpy as np

from . import ALPHA, Interval


@dataclass(frozen=True)
class Accuracy:
    correct: int
    rows: int

    @classmethod
    def of(cls, is_correct: np.ndarray) -> "Accuracy":
        return cls(int(is_correct.sum()), len(is_correct))

    @property
    def value(self) -> float:
        return self.correct / self.rows

    @property
    def errors(self) -> int:
        return self.rows - self.correct

    @property
    def interval(self) -> Interval:
        """Wilson's 95% interval."""
        from statsmodels.stats.proportion import proportion_confint  # a second to import

        low, high = proportion_confint(self.correct, self.rows, ALPHA, method="wilson")
        return float(low), float(high)

    def __str__(self) -> str:
        low, high = self.interval
        return (
            f"{self.value:.3%} [{100 * low:.3f}, {100 * high:.3f}], "
            f"{self.errors:,} wrong of {self.rows:,}"
        )


def confusion(labels: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Counts, with the label down the rows and the prediction along the columns."""
    return np.bincount(labels * classes + predicted, minlength=classes**2).reshape(classes, -1)


def commonest_confusions(counts: np.ndarray, *, most: int = 5) -> list[tuple[int, int, int]]:
    """(label, prediction, count), largest first."""
    pairs = [(int(i), int(j), int(counts[i, j])) for i, j in np.argwhere(counts) if i != j]
    return sorted(pairs, key=lambda pair: -pair[2])[:most]


def consensus_errors(labels: np.ndarray, predicted_by_seed: np.ndarray) -> np.ndarray:
    """Rows where every seed gives the same wrong answer. A count of these is no noise rate."""
    first = predicted_by_seed[0]
    return np.flatnonzero((predicted_by_seed == first).all(0) & (first != labels))
