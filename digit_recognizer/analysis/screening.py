"""Racing candidates fold by fold, and dropping each as soon as it clearly loses."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path

import numpy as np

from ..core.files import UNREADABLE, read_arrays, write_arrays
from ..core.plan import Plan
from ..datasets.forms import metric_of
from ..engine.trainer import Trainer
from ..stats.choosing import beaten, optimism
from ..stats.groups import numbered
from ..stats.recipes import compare_scores


@dataclass(frozen=True)
class Screened:
    name: str
    score: float  # on the first fold, which all of them have
    is_dropped: bool


class Race:
    """Each candidate's held-out predictions are kept in `path`, so none is trained twice."""

    def __init__(self, trainer: Trainer, path: Path) -> None:
        self.trainer, self.path, self.metric = trainer, path, metric_of(trainer.task)
        self.found: dict[str, np.ndarray] = {}
        with contextlib.suppress(*UNREADABLE):
            self.found = read_arrays(path)

    @property
    def entered(self) -> list[str]:
        return [name[2:] for name in self.found if name.startswith("0:")]

    def _rows(self, folds: int) -> np.ndarray:
        split = self.trainer.placer.split
        return np.hstack([np.flatnonzero(split.folds == fold) for fold in range(folds)])

    def _scores(self, names: list[str], folds: int) -> tuple[np.ndarray, np.ndarray]:
        """Candidates × rows, and the rows' groups. Each half is decided by the other's rule."""
        rows = self._rows(folds)
        labels, groups = self.trainer.task.labels[rows], self.trainer.placer.split.groups[rows]
        halves = numbered(groups, len(rows)) % 2
        given = (np.vstack([self.found[f"{f}:{name}"] for f in range(folds)]) for name in names)
        return np.array([self.metric.by_row(labels, own, halves) for own in given]), groups

    def standing(self) -> tuple[list[str], int, bool]:
        """Who is left, after how many folds, and whether the first of them also leads."""
        left, folds, is_settled = self.entered, 0, False
        while left and all(f"{folds}:{name}" in self.found for name in left):
            scores, groups = self._scores(left, folds := folds + 1)
            pairs = list(combinations(range(len(left)), 2))
            tests = [
                compare_scores(self.metric, scores[a], scores[b], groups, "") for a, b in pairs
            ]
            losers = beaten(pairs, tests, len(left))
            kept = [i for i in range(len(left)) if i not in losers]
            left = [left[i] for i in kept]
            is_settled = not (self.metric.sign * scores[kept].mean(1)).argmax()
        return left, folds, is_settled

    def run_fold(self, plans: Mapping[str, Plan], fold: int) -> None:
        predicted = replace(self.trainer, plans=[*plans.values()]).screen(fold)
        self.found |= {f"{fold}:{name}": predicted[plan] for name, plan in plans.items()}
        write_arrays(self.path, self.found)

    def results(self) -> tuple[list[Screened], int, float]:
        """Each candidate, the rows that screened them, and what the choice adds to an OOF score."""
        if not self.entered:
            return [], 0, 0.0
        (left, folds, _), (scores, groups) = self.standing(), self._scores(self.entered, 1)
        listed = zip(self.entered, scores.mean(1).tolist(), strict=True)
        signed, rows = self.metric.sign * scores.astype(float), len(self._rows(folds))
        luck = optimism(signed, signed, groups) * rows / len(self.trainer.task.labels)
        return [Screened(name, score, name not in left) for name, score in listed], rows, luck
