"""Results as the values that --json prints. Accuracies and differences are fractions."""

import json
from dataclasses import asdict
from functools import singledispatch
from typing import Any

from ..analysis.audit import Audit, Preview
from ..analysis.evaluation import Evaluation
from ..analysis.submitting import Submission, Written
from ..engine.device import DeviceCheck
from ..stats.accuracy import Accuracy
from ..stats.paired import Comparison
from ..store.run import Run
from .findings import findings


@singledispatch
def as_json(result: Any) -> Any:
    return asdict(result)


def accuracy_json(kind: str, accuracy: Accuracy | None) -> dict:
    if accuracy is None:
        return {}
    scores = dict.fromkeys([f"{kind}_accuracy", f"{kind}_score"], accuracy.value)
    return scores | {f"{kind}_interval": accuracy.interval, f"{kind}_errors": accuracy.errors}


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
        "metric": task.metric.name,
        "groups": preview.groups,
        "group_by": task.group_by or None,
    }


@as_json.register
def _audit(audit: Audit) -> dict:
    return {
        "findings": findings(audit),
        "class_counts": dict(zip(audit.task.classes, audit.counts.tolist(), strict=True)),
        "balance_ratio": float(audit.counts.max() / audit.counts.min()),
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
    found = {"run": run.name, "metric": run.metric.name, "seconds": run.seconds}
    if run.plan.kind == "cv":
        return found | accuracy_json("oof", run.oof_accuracy)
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
        "by_seed": [accuracy.value for accuracy in evaluation.by_seed],
        "by_fold": [accuracy.value for accuracy in evaluation.by_fold],
        "comparisons": [comparison_json(c) for c in evaluation.comparisons],
        "confusion": evaluation.confusion.tolist(),
        "consensus_errors": None if consensus is None else len(consensus),
        "suspects": evaluation.accuracy.errors,
    }


@as_json.register
def _submission(submission: Submission) -> dict:
    found = {name: getattr(submission, name) for name in ("run", "rows", "members", "tta")}
    found |= {"submission": str(submission.path)} if submission.path else {}
    return found | accuracy_json("test", submission.test_accuracy)


@as_json.register
def _written(written: Written) -> dict:
    return json.loads(json.dumps(written.files, default=str))
