"""Judging one run from its stored probabilities."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..core import Result
from ..stats import scores
from ..stats.accuracy import Accuracy, commonest_confusions, confusion, consensus_errors
from ..stats.calibration import ConfidenceBand, cross_calibrated, reliability
from ..stats.decisions import likeliest_of
from ..stats.metrics import Scored
from ..stats.paired import Comparison, holm
from ..stats.recipes import compare_scores
from ..store.run import Run


@dataclass(frozen=True, repr=False)
class Evaluation(Result):
    run: Run
    score: Scored  # of each fold's seeds averaged, without TTA
    by_seed: list[Scored]
    by_fold: list[Scored]
    tta: Comparison | None  # None for a recipe without it
    against_seeds: list[Comparison]
    margin: float
    consensus_errors: np.ndarray | None  # rows; one seed has nothing to agree with

    @property
    def accuracy(self) -> Accuracy:
        return self.run.oof_accuracy

    @property
    def comparisons(self) -> list[Comparison]:
        return [self.tta, *self.against_seeds] if self.tta else self.against_seeds

    @cached_property
    def predicted(self) -> np.ndarray:
        return likeliest_of(self.run.labels, self.run.oof)

    @cached_property
    def confusion(self) -> np.ndarray:
        """Empty for tags, which have `by_tag`."""
        if self.run.labels.ndim == 2:
            return np.empty((0, 0), int)
        return confusion(self.run.labels, self.predicted, len(self.run.classes))

    @property
    def by_tag(self) -> list[tuple[str, int, int, int]]:
        """Each tag, with how often it was found, missed and wrongly given; the worst first."""
        if (true := self.run.labels).ndim == 1:
            return []
        said = self.predicted if self.run.metric.takes_probabilities else self.run.oof_decisions
        counts = (marks.sum(0).tolist() for marks in (true & said, true & ~said, said & ~true))
        return sorted(zip(self.run.classes, *counts, strict=True), key=lambda tag: -tag[2] - tag[3])

    @cached_property
    def calibrated(self) -> np.ndarray:
        return cross_calibrated(self.run.labels, self.run.oof, self.run.folds)

    @property
    def bands(self) -> list[list[ConfidenceBand]]:
        """Accuracy by raw confidence, and by calibrated confidence."""
        return [reliability(self.run.labels, given) for given in (self.run.oof, self.calibrated)]

    @cached_property
    def confusions(self) -> list[tuple[int, int, int]]:
        return commonest_confusions(self.confusion)


def judge_tta(run: Run, margin: float | None = None) -> Comparison | None:
    """A question of its own: its p is not adjusted for how many seeds there are to test."""
    recipes = [source.plan.recipe for source, _ in run.sources]
    if not (kinds := dict.fromkeys(recipe.tta_name for recipe in recipes if recipe.tta != "none")):
        return None
    metric, name = run.metric, f"TTA ({', '.join(kinds)})"
    moved = metric.by_row(run.labels, run.oof_by_seed(tta=True).mean(0), run.folds)
    plain = metric.score(run.labels, run.oof_decisions)
    return compare_scores(metric, plain, moved, run.split.groups, name, margin)


def tta_choice(run: Run, asked: bool | None, judged: Evaluation | None = None) -> tuple[bool, str]:
    """Whether the submission uses TTA, and why."""
    if all(source.plan.recipe.tta == "none" for source, _ in run.sources):
        return False, "as the recipe has none (--set tta=mirror adds it)"
    if asked is not None:
        return bool(asked), "as asked"
    if run.plan.kind != "cv" or not (tta := judged.tta if judged else judge_tta(run)):
        return False, "as it takes a cross-validation to judge that"
    effect = {"better": "helped", "worse": "hurt"}.get(tta.verdict, "did not clearly help")
    return tta.verdict == "better", f"as that {effect} on the out-of-fold rows"


def evaluate(run: Run, margin: float | None = None) -> Evaluation:
    labels, folds, groups = run.require_cross_validation().labels, run.folds, run.split.groups
    metric, decided, by_seed = run.metric, run.oof_decisions, run.oof_by_seed()
    together = metric.score(labels, decided)
    seeds = [metric.by_row(labels, seed, folds) for seed in by_seed]
    against_seeds = [
        compare_scores(metric, seed, together, groups, f"ensemble vs seed {i}", margin)
        for i, seed in enumerate(seeds if len(seeds) > 1 else ())
    ]
    by_fold = [
        metric.measure(labels[rows], metric.score(labels[rows], decided[rows]), groups[rows])
        for rows in (folds == fold for fold in range(run.plan.folds))
    ]
    predicted = np.array([likeliest_of(labels, seed) for seed in by_seed])
    return Evaluation(
        run,
        run.oof_score,
        [metric.measure(labels, seed, groups) for seed in seeds],
        by_fold,
        judge_tta(run, margin),
        holm(against_seeds),
        margin or metric.margin,
        consensus_errors(labels, predicted) if len(by_seed) > 1 else None,
    )


def corrected_score(run: Run) -> Scored | None:
    """By the labels that it trained on, which flatters it if a model chose them."""
    if (labels := run.corrected) is None:
        return None
    by_row = run.metric.by_row(labels, run.oof, run.folds)
    return run.metric.measure(labels, by_row, run.split.groups)


def validation(run: Run) -> tuple[np.ndarray, np.ndarray]:
    """A single model's validation rows, and their probabilities, calibrated on the other half."""
    rows = np.flatnonzero(run.folds == 0)
    return rows, cross_calibrated(*run.held_out(), np.arange(len(rows)) % 2)


def validation_score(run: Run) -> Scored:
    """A single model's in the run's metric, each half by the rule that is fitted on the other."""
    (labels, given), groups = run.held_out(), run.split.groups[run.folds == 0]
    return run.metric.measure(labels, run.metric.by_row(labels, given, groups % 2), groups)


def validation_scores(run: Run) -> tuple[Accuracy, Accuracy]:
    """A single model's, at the epoch that it kept and at its last."""
    (labels, given), (member,) = run.held_out(), run.all_members
    right = scores.accuracy(labels, likeliest_of(labels, given))
    kept = Accuracy.of(right, run.split.groups[run.folds == 0])
    last = round((member.history[-1].validation_accuracy or 0) * kept.rows)
    return kept, Accuracy(last, kept.rows, kept.design_effect)
