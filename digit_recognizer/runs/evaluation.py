"""Judging one cross-validation from its stored probabilities. Needs no torch."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..stats import MARGIN
from ..stats.accuracy import Accuracy, confusion, consensus_errors
from ..stats.calibration import cross_calibrated
from ..stats.paired import Comparison, compare_predictions, holm
from .store import Run


@dataclass(frozen=True, repr=False)
class Evaluation:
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

    def tta_choice(self, asked: bool | None) -> tuple[bool, str]:
        """Whether the submission uses TTA, and why."""
        if asked is not None:
            return asked, "as asked"
        verdict = self.comparisons[0].verdict
        return verdict == "better", f"as TTA was judged {verdict} on the out-of-fold rows"

    def __repr__(self) -> str:
        from ..reporting.sentences import describe_evaluation

        return describe_evaluation(self)


def evaluate(run: Run, *, margin: float = MARGIN) -> Evaluation:
    labels, folds = run.require_cross_validation().labels, run.folds
    predicted, by_seed = run.oof.argmax(1), run.oof_by_seed().argmax(2)
    correct = predicted == labels
    with_tta = run.oof_by_seed(tta=True).mean(0).argmax(1) == labels
    kinds = dict.fromkeys(source.plan.recipe.tta_name for source, _ in run.sources)
    pairs = {f"TTA ({', '.join(kinds)})": (correct, with_tta)}
    if len(by_seed) > 1:
        pairs |= {f"ensemble vs seed {i}": (s == labels, correct) for i, s in enumerate(by_seed)}
    return Evaluation(
        run,
        Accuracy.of(correct),
        [Accuracy.of(seed == labels) for seed in by_seed],
        [Accuracy.of(correct[folds == fold]) for fold in range(run.plan.folds)],
        holm([compare_predictions(*pair, name=n, margin=margin) for n, pair in pairs.items()]),
        confusion(labels, predicted, run.oof.shape[1]),
        consensus_errors(labels, by_seed) if len(by_seed) > 1 else None,
    )
