"""Results as the values that --json prints. Accuracies and differences are fractions."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..runs.evaluation import Evaluation
    from ..runs.submitting import Submission
    from ..stats.accuracy import Accuracy
    from ..stats.paired import Comparison


def accuracy_json(kind: str, accuracy: Accuracy | None) -> dict:
    if accuracy is None:
        return {}
    return {
        f"{kind}_accuracy": accuracy.value,
        f"{kind}_interval": accuracy.interval,
        f"{kind}_errors": accuracy.errors,
    }


def comparison_json(comparison: Comparison) -> dict:
    return asdict(comparison) | {"verdict": comparison.verdict}


def evaluation_json(evaluation: Evaluation) -> dict:
    consensus = evaluation.consensus_errors
    return {
        "run": evaluation.run.name,
        **accuracy_json("oof", evaluation.accuracy),
        "by_seed": [accuracy.value for accuracy in evaluation.by_seed],
        "by_fold": [accuracy.value for accuracy in evaluation.by_fold],
        "comparisons": [comparison_json(c) for c in evaluation.comparisons],
        "confusion": evaluation.confusion.tolist(),
        "consensus_errors": None if consensus is None else len(consensus),
        "seconds": evaluation.run.seconds,
    }


def submission_json(submission: Submission) -> dict:
    return {
        "run": submission.run,
        "submission": str(submission.path),
        "rows": submission.rows,
        "members": submission.members,
        "tta": submission.tta,
        **accuracy_json("test", submission.test_accuracy),
    }
