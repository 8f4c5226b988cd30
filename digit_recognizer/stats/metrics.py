"""The metrics. Intervals, verdicts and rankings know of them only what is here."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np
import scipy

from ..core import MARGIN, METRICS, Number
from ..core.errors import UserError
from . import ALPHA, Interval, decisions, scores
from .accuracy import Accuracy, wilson
from .decisions import Rule
from .groups import agreement_effect, design_effect, numbered


class Measured(Number):
    """A score in any metric but accuracy, which has its counts too."""

    metric: Metric
    interval: Interval
    rows: int

    def __new__(cls, metric: Metric, value: float, interval: Interval, rows: int) -> Self:
        score = super().__new__(cls, value)
        score.metric, score.interval, score.rows = metric, interval, rows
        return score

    def __getnewargs__(self) -> tuple:
        return self.metric, self.value, self.interval, self.rows


Scored = Accuracy | Measured


@dataclass(frozen=True)
class Metric:
    name: str
    title: str
    margin: float  # a difference within it counts as none
    fit: Callable[[np.ndarray, np.ndarray], Rule] = field(compare=False)
    score: Callable[[np.ndarray, np.ndarray], np.ndarray] = field(compare=False)  # of each row
    sign: int = 1  # -1 where lower is better
    lowest: int = 0
    takes_probabilities: bool = False
    unseen: float = 0  # errors that a class of few rows may hide, where each class counts alike

    @property
    def is_percent(self) -> bool:
        return self.name.endswith("accuracy")

    def decide(
        self, targets: np.ndarray, probabilities: np.ndarray, folds: np.ndarray
    ) -> np.ndarray:
        """Each fold's decisions, by the rule that is fitted on the other folds."""
        if self.name == "auc" and (targets.ndim == 2 or probabilities.shape[1] == 2):
            # One temperature leaves their order as it is; one for each fold would not.
            return probabilities
        inside = [folds == fold for fold in np.unique(folds)]
        parts = [self.fit(targets[~i], probabilities[~i])(probabilities[i]) for i in inside]
        return np.concatenate(parts)[folds.argsort(kind="stable").argsort()]

    def by_row(
        self, targets: np.ndarray, probabilities: np.ndarray, folds: np.ndarray
    ) -> np.ndarray:
        return self.score(targets, self.decide(targets, probabilities, folds))

    def measure(self, targets: np.ndarray, by_row: np.ndarray, groups: np.ndarray | None) -> Scored:
        """With its 95% interval. docs/method.md gives the reasons for each form."""
        if self.name == "accuracy":
            return Accuracy.of(by_row, groups)
        rows, groups, by_row = len(by_row), numbered(groups, len(by_row)), by_row.astype(float)
        effect = max(design_effect(by_row, groups), agreement_effect(by_row, groups), 1)
        value, spread = float(by_row.mean()), np.square(by_row - by_row.mean())
        # Where a few rows make most of the variance, it is itself uncertain (Satterthwaite).
        freedom = np.clip(2 * spread.sum() ** 2 / max(np.square(spread).sum(), 1e-300), 2, None)
        errors = float(scipy.special.stdtrit(freedom / effect + 1, 1 - ALPHA / 2))
        variance = spread.sum() / max(rows - 1, 1) / rows * effect
        if self.sign < 0:
            reach = math.exp(min(errors * variance**0.5 / max(value, 1e-12), 9))
            return Measured(self, value, (value / reach, value * reach), rows)
        span = 1 - self.lowest
        share = min(max((value - self.lowest) / span, 0), 1)
        counts = targets.sum(0) if targets.ndim == 2 else np.bincount(targets)
        counts = counts[counts > 0]
        if self.unseen and len(counts):
            # A class of few rows that are all right, or all wrong, shows no spread, yet has one.
            variance += np.mean(self.unseen / np.square(counts + 1.0)) / len(counts)
        if 0 < share < 1 and variance > 1e-24:
            worth = share * (1 - share) * span**2 / variance
        else:  # there is no spread to go by, so the rarest class's rows count
            worth = (counts.min() if len(counts) else rows) / effect
        low, high = (self.lowest + span * end for end in wilson(share, worth, errors))
        return Measured(self, value, (low, high), rows)


ACCURACY = Metric("accuracy", "accuracy", MARGIN, decisions.likeliest, scores.accuracy)


def metric_named(name: str, classes: int = 0, *, are_tags: bool = False) -> Metric:
    """As it applies to such targets. Case, and _ or a space for -, do not matter."""
    name = re.sub(r"[_ ]", "-", name.strip().lower()).replace("logloss", "log-loss")
    top = re.fullmatch(r"map@([1-9]\d?)", name)
    if are_tags and (top or name in ("balanced-accuracy", "kappa")):
        raise UserError(
            f"--metric {name} needs one class a row, and these rows have tags. "
            "Give f1, macro-f1, auc, log-loss or accuracy."
        )
    if top:
        ranked = partial(decisions.top, int(top[1]))
        return Metric(name, name.upper(), 0.005, ranked, scores.mean_precision)
    of_classes = partial(Metric, unseen=0.5)
    of_probabilities = partial(Metric, fit=decisions.calibrated, takes_probabilities=True)
    match name:
        case "accuracy":
            return ACCURACY
        case "balanced-accuracy":
            score = scores.balanced_accuracy
            return of_classes(name, "balanced accuracy", 0.005, decisions.balanced, score)
        case "log-loss":
            return of_probabilities(name, "log loss", 0.01, score=scores.log_loss, sign=-1)
        case "auc":
            return of_probabilities(name, "AUC", 0.005, score=scores.auc, unseen=0.25)
        case "kappa":
            fit = decisions.grade_boundaries
            return Metric(name, "quadratic kappa", 0.01, fit, scores.kappa, lowest=-1)
        case "f1" if are_tags or classes == 2:
            title = "micro F1" if are_tags else "F1"
            return Metric(name, title, 0.005, decisions.thresholds, scores.micro_f1)
        case "f1":  # with one class a row, micro F1 is accuracy
            return replace(ACCURACY, name=name, title="micro F1", margin=0.005)
        case "macro-f1":
            fit = partial(decisions.thresholds, each=True) if are_tags else decisions.most_macro_f1
            return of_classes(name, "macro F1", 0.01, fit, scores.macro_f1)
    raise UserError(f"--metric {name}: there is no such metric. Give {METRICS}.")
