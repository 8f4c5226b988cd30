"""Results as the values that --json prints. Accuracies and differences are fractions."""

import json
from dataclasses import asdict
from functools import singledispatch
from typing import Any

from ..analysis.audit import Audit, Preview
from ..analysis.evaluation import Evaluation
from ..analysis.submitting import Submission, Written
from ..analysis.suspects import suspect_rows
from ..datasets.forms import metric_of, written_form
from ..engine.device import DeviceCheck
from ..stats.accuracy import Accuracy
from ..stats.metrics import Scored
from ..stats.paired import Comparison
from ..store.run import Run
from .findings import findings


@singledispatch
def as_json(result: Any) -> Any:
    return asdict(result)


def score_json(kind: str, score: Scored | None, accuracy: Accuracy | None = None) -> dict:
    found = {f"{kind}_score": score.value, f"{kind}_interval": score.interval} if score else {}
    if accuracy := score if isinstance(score, Accuracy) else accuracy:
        found |= {f"{kind}_accuracy": accuracy.value, f"{kind}_errors": accuracy.errors}
    return found


def comparison_json(comparison: Comparison) -> dict:
    return asdict(comparison) | {"verdict": comparison.verdict}


@as_json.register
def _device(check: DeviceCheck) -> dict:
    return asdict(check.diagnosis) | {"hardware": asdict(check.hardware)}


@as_json.register
def _preview(preview: Preview) -> dict:
    task = preview.task
    return {
        "source": task.source,
        "train_rows": len(task.train_images),
        "test_rows": len(task.test_images),
        "shape": task.shape,
        "classes": task.class_values,
        "fingerprint": task.fingerprint,
        "submission_header": task.header,
        "answer_key": task.answers is not None,
        "metric": task.metric,
        "submission_form": written_form(task, metric_of(task)),
        "tags": task.has_tags,
        "recipe": preview.plan.recipe.name,
        "groups": preview.groups,
        "group_by": task.group_by or None,
    }


@as_json.register
def _audit(audit: Audit) -> dict:
    return {
        "findings": findings(audit),
        "class_counts": dict(zip(audit.task.classes, audit.counts.tolist(), strict=True)),
        "balance_ratio": float(audit.counts.max() / max(audit.counts.min(), 1)),
        "pixel_mean": audit.mean,
        "pixel_deviation": audit.deviation,
        "constant_pixels": int(audit.constant_pixels.sum()),
        "blank_rows": (audit.blank_rows + 1).tolist(),
        "duplicate_rows": (audit.repeated_rows + 1).tolist(),
        "near_duplicate_rows": (audit.near_copies + 1).tolist(),
        "conflicting_rows": [[row + 1 for row in rows] for rows in audit.conflicting_rows],
        "least_typical_rows": (audit.least_typical + 1).tolist(),
        "overlap": audit.overlap.same,
        "near_overlap": audit.overlap.near,
        "shift": [asdict(shift) for shift in audit.shifts],
    }


@as_json.register
def _run(run: Run) -> dict:
    found = {
        "run": run.name,
        "metric": run.metric.name,
        "recipe": run.plan.recipe.name,
        "seconds": run.seconds,
    }
    if run.parts:
        found |= {"weighting": run.weighting, "weights": run.shares[-1].tolist()}
    if run.plan.added.rows and not run.plan.added.is_import:
        found["added_rows"] = dict(run.plan.added.rows)
    if run.plan.kind == "cv":
        found |= {"oof_rows": len(run.labels), "refit": run.has_refits}
        accuracy = None if run.labels.ndim == 2 else run.oof_accuracy
        return found | score_json("oof", run.oof_score, accuracy)
    (member,) = run.all_members
    return found | {
        "kept_epoch": member.kept_epoch,
        "selected_accuracy": member.history[member.kept_epoch - 1].validation_accuracy,
        "last_accuracy": member.history[-1].validation_accuracy,
        "history": [asdict(epoch) for epoch in member.history],
    }


@as_json.register
def _evaluation(evaluation: Evaluation) -> dict:
    consensus = evaluation.consensus_errors
    return as_json(evaluation.run) | {
        "by_seed": [score.value for score in evaluation.by_seed],
        "by_fold": [score.value for score in evaluation.by_fold],
        "comparisons": [comparison_json(c) for c in evaluation.comparisons],
        "confusion": evaluation.confusion.tolist(),
        "consensus_errors": None if consensus is None else len(consensus),
        "suspects": len(suspect_rows(evaluation)),
    }


@as_json.register
def _submission(submission: Submission) -> dict:
    found = {name: getattr(submission, name) for name in ("run", "rows", "members", "tta")}
    found |= {"submission": str(submission.path)} if submission.path else {}
    found |= {"refit_on_test": comparison_json(submission.refit)} if submission.refit else {}
    return found | score_json("test", submission.test_score, submission.test_accuracy)


@as_json.register
def _written(written: Written) -> dict:
    return json.loads(json.dumps(written.files, default=str))
