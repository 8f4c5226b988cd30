"""Runs whose predictions are set by hand."""

from pathlib import Path

import numpy as np

from digit_recognizer.core.history import Epoch, Member
from digit_recognizer.core.plan import Plan
from digit_recognizer.core.recipe import Recipe
from digit_recognizer.core.split import Split
from digit_recognizer.core.task import Task
from digit_recognizer.store.writing import write_run


def staged_run(name="staged", classes="0123456789", rows=60, errors=6, seeds=2, shape=(1, 8, 8)):
    """A finished run of noise images, with no training. Row i has the label i modulo the classes.

    The first `errors` rows are predicted as the next class, the earliest most confidently.
    """
    images = np.random.default_rng(0).integers(0, 256, (rows, *shape), np.uint8)
    labels, folds = np.arange(rows) % len(classes), np.arange(rows) % 2
    data = Task(images, labels, tuple(classes), images[:0], np.array([], str), source="data")
    logits = 4.0 * np.eye(len(classes))[labels]
    logits[np.arange(errors), (labels[:errors] + 1) % len(classes)] = np.linspace(12, 5, errors)
    oof = (np.exp(logits) / np.exp(logits).sum(1, keepdims=True)).astype(np.float32)
    plan = Plan(Recipe(), folds=2, seeds=seeds)
    split = Split(folds, np.arange(rows), data.train_keys)
    run = write_run(Path("artifacts", name), plan, data, split, "cpu")
    for member in plan.members:
        held_out, history = oof[folds == member.fold], [Epoch(1, 0.0, 0.5, 0.9)]
        run.save(member, Member(history, 1, 1.0, "cpu", held_out, held_out, oof[:0]), {})
    return run
