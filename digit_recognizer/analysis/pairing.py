"""Which rows of several cross-validations can be set against each other."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..core.errors import UserError
from ..core.split import rows_of
from ..core.task import label_names
from ..store.run import Run
from ..store.workspace import Named, open_run

LEAST_SHARED = 2 / 3


def _same_images(first: Run, run: Run) -> np.ndarray:
    """For each of the first's rows, the other's row with that image, or -1."""
    mine, theirs = first.split.keys, run.split.keys
    return np.arange(len(mine)) if np.array_equal(mine, theirs) else rows_of(mine, theirs)


def _alike(first: Run, run: Run) -> tuple[np.ndarray, np.ndarray]:
    """Those rows, and where both hold them out in the same fold, with all their copies."""
    rows = _same_images(first, run)
    is_torn = first.split.torn != run.split.torn[rows]
    return rows, (rows >= 0) & (first.folds == run.folds[rows]) & ~is_torn


def why_unpaired(a: Run, b: Run) -> str:
    """Why two runs' out-of-fold rows cannot be matched, or "" if they can."""
    if b.plan.kind != "cv":
        return "it is a single model, with no out-of-fold predictions"
    rows, is_alike = _alike(a, b)
    needed = LEAST_SHARED * min(len(a.labels), len(b.labels))
    agreeing = label_names(a.classes, a.labels) == label_names(b.classes, b.labels[rows])
    if np.sum(agreeing & (rows >= 0)) < needed or a.labels.ndim != b.labels.ndim:
        return f"it was trained on other data than {a.name}"
    if a.plan.folds != b.plan.folds:
        return f"it has {b.plan.folds} folds and {a.name} has {a.plan.folds}"
    if is_alike.sum() >= needed:
        return ""
    if (torn := max(a, b, key=lambda run: run.split.torn.mean())).split.torn.mean() > 0.1:
        return f"{torn.name} has near-copies in different folds, so it must be trained again"
    return f"its folds hold other rows than {a.name}'s"


def shared_rows(runs: Sequence[Run]) -> list[np.ndarray]:
    """For each run, its rows that all hold out alike, in one order."""
    found = [_alike(runs[0], run) for run in runs]
    is_shared = np.all([is_alike for _, is_alike in found], 0)
    if not is_shared.any():
        raise UserError("These runs hold out no row alike. Compare them two at a time.")
    return [rows[is_shared] for rows, _ in found]


def paired_runs(named: Sequence[Named]) -> list[Run]:
    for name in named:
        if not isinstance(name, Run) and Path(name).is_file():
            raise UserError(f"{name}: a submission file is judged by `compare --truth KEY.csv`.")
    if len(named) < 2:
        raise UserError("Name two or more runs.")
    first, *others = runs = [open_run(name) for name in named]
    first.require_cross_validation()
    for run in others:
        if reason := why_unpaired(first, run):
            raise UserError(
                f"{run.name} cannot be paired: {reason}. Cross-validate both in this folder, "
                "with the same --data, --group and --folds."
            )
    return runs
