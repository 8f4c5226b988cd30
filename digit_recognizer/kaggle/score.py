"""A public score, with its interval, beside the run's own estimate."""

import math
from dataclasses import dataclass

from ..core import Result
from ..stats import Interval
from ..stats.accuracy import Accuracy
from .checking import Entry


@dataclass(frozen=True, repr=False)
class Score(Result):
    entry: Entry
    ref: int
    text: str  # the public score as Kaggle spells it; empty if it publishes none
    uploaded: bool  # by this command, and not by an earlier one
    public_share: float | None

    @property
    def value(self) -> float | None:
        try:
            value = float(self.text)
        except ValueError:
            return None
        return value if math.isfinite(value) else None

    @property
    def rows(self) -> int:
        """Kaggle's API does not say how many rows are public. Unless told, assume all."""
        return max(1, round(self.entry.rows * (self.public_share or 1)))

    @property
    def interval(self) -> Interval | None:
        if self.value is None or self.entry.metric != "accuracy" or not 0 <= self.value <= 1:
            return None
        return Accuracy(round(self.value * self.rows), self.rows).interval

    def public_json(self) -> dict:
        return {
            "public_score": self.value,
            "public_interval": self.interval,
            "public_rows": self.rows,
            "public_rows_assumed": self.public_share is None,
        }
