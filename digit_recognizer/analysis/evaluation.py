"""Judging one run from its stored probabilities."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..core import MARGIN, Result
from ..stats.accuracy import Accuracy, commonest_confusions, confusion, consensus_errors
from ..stats.calibration import ConfidenceBand, cross_calibrated, fit_temperature, reliability
from ..stats.paired import Comparison, compare_predictions, holm
from ..store.run import Run


@dataclass(frozen=True, repr=False)
class Evaluation(Result):
    run: Run
    accuracy: Accuracy  # of each fold's seeds averaged, without TTA
    by_seed: list[Accuracy]
    by_fold: list[Accuracy]
    comparisons: list[Comparison]  # TTA first, then the ensemble against each seed
    confusion: np.ndarray
    consensus_errors: np.ndarray | None  # rows; one seed has nothing to agree with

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


def judge_tta(run: Run, margin: float = MARGIN) -> Comparison:
    """A question of its own: its p is not adjusted for how many seeds there are to test."""
    given = run.oof, run.oof_by_seed(tta=True).mean(0)
    plain, moved = (run.metric.by_row(run.labels, probabilities) for probabilities in given)
    kinds = ", ".join(dict.fromkeys(source.plan.recipe.tta_name for source, _ in run.sources))
    return compare_predictions(plain, moved, run.split.groups, name=f"TTA ({kinds})", margin=margin)


def tta_choice(run: Run, asked: bool | None, margin: float = MARGIN) -> tuple[bool, str]:
    """Whether the submission uses TTA, and why."""
    if asked is not None:
        return bool(asked), "as asked"
    if run.plan.kind != "cv":
        return False, "as one model cannot judge it"
    verdict = judge_tta(run, margin).verdict
    return verdict == "better", f"as TTA was judged {verdict} on the out-of-fold rows"


def evaluate(run: Run, margin: float = MARGIN) -> Evaluation:
    labels, folds, groups = run.require_cross_validation().labels, run.folds, run.split.groups
    predicted, by_seed = run.metric.decide(run.oof), run.metric.decide(run.oof_by_seed())
    correct, seeds = run.metric.score(labels, predicted), run.metric.score(labels, by_seed)
    against_seeds = [
        compare_predictions(seed, correct, groups, name=f"ensemble vs seed {i}", margin=margin)
        for i, seed in enumerate(seeds if len(seeds) > 1 else ())
    ]
    return Evaluation(
        run,
        run.oof_accuracy,
        [Accuracy.of(seed, groups) for seed in seeds],
        [Accuracy.of(correct[folds == f], groups[folds == f]) for f in range(run.plan.folds)],
        [judge_tta(run, margin), *holm(against_seeds)],
        confusion(labels, predicted, len(run.classes)),
        consensus_errors(labels, by_seed) if len(by_seed) > 1 else None,
    )


def validation(run: Run) -> tuple[np.ndarray, np.ndarray]:
    """A single model's validation rows, and their probabilities, calibrated on the other half."""
    rows, (member,) = np.flatnonzero(run.folds == 0), run.all_members
    return rows, cross_calibrated(run.labels[rows], member.oof, np.arange(len(rows)) % 2)


def validation_scores(run: Run) -> tuple[Accuracy, Accuracy]:
    """A single model's, at the epoch that it kept and at its last."""
    rows, (member,) = run.folds == 0, run.all_members
    kept = Accuracy.of(run.metric.by_row(run.labels[rows], member.oof), run.split.groups[rows])
    last = round((member.history[-1].validation_accuracy or 0) * kept.rows)
    return kept, Accuracy(last, kept.rows, kept.design_effect)


def held_out_temperature(run: Run, *, tta: bool = False) -> float | None:
    """None for a run that trained on all rows, and so has nothing to calibrate on."""
    if run.plan.kind == "all-rows":
        return None
    if run.plan.kind == "cv":
        return fit_temperature(run.labels, run.oof_by_seed(tta=tta).mean(0))
    (member,) = run.all_members
    return fit_temperature(run.labels[run.folds == 0], member.oof_tta if tta else member.oof)
