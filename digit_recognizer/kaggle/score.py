"""A public score, with its interval, beside the run's own estimate."""

import math
from dataclasses import dataclass

from ..reporting.json_values import accuracy_json
from ..reporting.sentences import table
from ..stats import Interval
from ..stats.accuracy import Accuracy
from . import DEFAULT_COMPETITION
from .checking import Entry


@dataclass(frozen=True, repr=False)
class Score:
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
        if self.value is None or not 0 <= self.value <= 1:
            return None
        return Accuracy(round(self.value * self.rows), self.rows).interval

    def public_json(self) -> dict:
        return {
            "public_score": self.value,
            "public_interval": self.interval,
            "public_rows": self.rows,
            "public_rows_assumed": self.public_share is None,
        }

    def as_json(self) -> dict:
        return {
            "submission": str(self.entry.file),
            "competition": self.entry.slug,
            "ref": self.ref,
            "uploaded": self.uploaded,
            "run": self.entry.run.name if self.entry.run else None,
            **self.public_json(),
            **accuracy_json("oof", self.entry.oof),
        }

    def __repr__(self) -> str:
        entry, run = self.entry, self.entry.run
        head = f"Submitted {entry.file} to {entry.slug} as submission {self.ref}."
        if not self.uploaded:
            head = (
                f"{entry.file} went to {entry.slug} before, as submission {self.ref}. "
                "Nothing was uploaded; --again would spend another."
            )
        public = ["Public score", self.text or "not published", "Kaggle's, and not an accuracy"]
        caveats = []
        if self.value is None:
            public[2] = ""
        elif self.interval:
            low, high = (100 * end for end in self.interval)
            public[1:] = f"{self.value:.3%} [{low:.3f}, {high:.3f}]", "Kaggle's, on test images"
            caveats.append(self._interval_caveat())
        if run and entry.oof:
            estimate = [str(entry.oof), f"run {run.name}'s, on held-out training images"]
        else:
            why = f"run {run.name} is no finished cross-validation" if run else ""
            estimate = ["none", why or "no run here wrote this file"]
        return "\n".join([head, table([public, ["OOF estimate", *estimate]]), *caveats])

    def _interval_caveat(self) -> str:
        metric = "" if self.entry.slug == DEFAULT_COMPETITION else "the metric is accuracy and "
        start = f"The public 95% interval assumes that {metric}"
        if self.public_share:
            return f"{start}{self.rows:,} of the {self.entry.rows:,} test rows are public."
        return (
            f"{start}all {self.rows:,} test rows are public; with fewer it is wider. "
            "The leaderboard page gives the share, for --public-share."
        )
