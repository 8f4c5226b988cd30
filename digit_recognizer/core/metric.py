"""How predictions are scored."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Metric:
    """Intervals, verdicts and rankings take each row's score from here. Higher is better."""

    name: str
    decide: Callable[[np.ndarray], np.ndarray]  # from probabilities to what is submitted
    score: Callable[[np.ndarray, np.ndarray], np.ndarray]  # of each target and its decision

    def by_row(self, targets: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        return self.score(targets, self.decide(probabilities))


ACCURACY = Metric("accuracy", lambda probabilities: probabilities.argmax(-1), lambda a, b: a == b)
