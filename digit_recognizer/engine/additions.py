"""What members train on beyond a task's rows and labels. None of it is ever scored."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ..core.errors import UserError
from ..core.pictures import Images, joined, keys_of
from ..core.plan import ALL_ROWS, Added
from ..core.progress import note
from ..core.split import Split
from ..core.task import Task, digest
from ..datasets.extra import Extra, read_extra
from ..datasets.grouping import copies_with
from ..stats.decisions import calibrated, likeliest_of
from ..store.run import Run
from .inference import Predictor
from .placing import Placer

CONFIDENT = 0.9  # after calibration


@dataclass(frozen=True)
class More:
    """Rows to add. The arrays have a line for each fold, and a last for training on all rows."""

    images: Images
    labels: np.ndarray
    is_used: np.ndarray


def _apart(split: Split, folds: int, copies: np.ndarray) -> np.ndarray:
    """An added row leaves each fold that holds out a copy of it."""
    own, added = np.split(copies, [len(split.folds)])
    is_held = [np.isin(added, own[split.folds == fold]) for fold in range(folds)]
    return ~np.array([*is_held, np.zeros(len(added), bool)])


def _allowed(
    task: Task, split: Split, copies: np.ndarray, writers: np.ndarray | None
) -> np.ndarray:
    """It also leaves the fold that holds out its writer."""
    is_allowed = _apart(split, folds := split.folds.max() + 1, copies)
    if writers is not None and task.train_groups is not None:
        is_allowed &= _apart(split, folds, np.hstack([task.train_groups, writers])) | (
            writers == ""
        )
    return is_allowed


def _extra_rows(extra: Extra, task: Task, split: Split) -> More:
    is_used = _allowed(task, split, extra.copies, extra.groups)
    return More(extra.images, np.stack([extra.labels] * len(is_used)), is_used)


def _require_teacher(teacher: Predictor, task: Task, split: Split) -> None:
    run = teacher.run.require_cross_validation()
    problem = ""
    if not len(task.test_ids):
        problem = f"{task.source} has no test rows to label. Put them beside the training rows."
    elif any(own.plan.added.is_import for own in run.leaves):
        problem = (
            "an imported run has one set of test predictions, made by models that saw every "
            "fold, so it would leak. Name a run that was trained here."
        )
    elif run.classes != task.classes or not np.array_equal(run.split.keys, split.keys):
        problem = "it was trained on other rows. Name a run on this --data."
    elif not all(np.array_equal(own.folds, split.folds) for own in run.leaves):
        problem = (
            "its folds are not this run's, so its models have seen the rows that would be "
            f"scored. Give --folds {run.plan.folds} and --group {run.group_by or 'none'}."
        )
    if problem:
        raise UserError(f"--pseudo {run.name}: {problem}")


def _pseudo_rows(teacher: Predictor, task: Task, split: Split) -> More:
    """A fold's labels come from that fold's members alone: all others have seen its rows."""
    _require_teacher(teacher, task, split)
    run, labels, is_sure = teacher.run, [], []
    for fold in (*range(run.plan.folds), ALL_ROWS):
        others = split.folds != fold
        given = teacher.test_probabilities(task, fold=None if fold == ALL_ROWS else fold)
        sure = calibrated(run.labels[others], run.oof[others])(given)
        labels.append(likeliest_of(task.labels, sure))
        confidence = np.maximum(sure, 1 - sure).min(1) if task.has_tags else sure.max(1)
        is_sure.append(confidence >= CONFIDENT)
    copies = copies_with(task, task.test_images)["groups"]
    is_used = np.array(is_sure) & _allowed(task, split, copies, task.test_groups)
    if not (is_needed := is_used.any(0)).any():
        note(f"--pseudo {run.name}: it is {CONFIDENT:.0%} sure of no test row, so none is added.")
    return More(task.test_source[is_needed], np.stack(labels)[:, is_needed], is_used[:, is_needed])


@dataclass(frozen=True)
class Additions:
    more: Sequence[More] = ()
    added: Added = field(default_factory=Added)
    teacher: Run | None = None
    plain: Additions | None = None  # without the flags, which leaves any unscored rows

    @classmethod
    def of(
        cls,
        placer: Placer,
        unscored: Extra | None,
        extra: Sequence[Task | str | Path],
        teacher: Predictor | None,
        relabel: str | Path | None,
    ) -> Additions:
        task = placer.task
        if not (unscored or extra or teacher or relabel or task.test_images_known):
            return cls()
        split = placer.split
        sets = [("unscored", unscored)] * bool(unscored)
        sets += [("extra", read_extra(data, task)) for data in extra]
        more = [(kind, _extra_rows(rows, task, split)) for kind, rows in sets if rows]
        more += [("pseudo", _pseudo_rows(teacher, task, split))] if teacher else []
        rows = dict.fromkeys((kind for kind, _ in more), 0)
        content: list[object] = [split.digest] if more else []
        for kind, own in more:
            rows[kind] += round(own.is_used[:-1].sum(1).mean())
            content += [keys_of(own.images), own.labels.astype("<i8"), own.is_used]
        if task.corrected is not None:
            rows["relabel"] = int(np.sum(task.names(task.corrected) != task.names(task.labels)))
            content.append(task.corrected.astype("<i8"))
        if task.test_images_known:  # or it would pass for the run on the file without them
            content.append(task.test_images_known)
        flags = [("extra", d.source if isinstance(d, Task) else str(d)) for d in extra]
        flags += [("pseudo", teacher.run.name)] if teacher else []
        flags += [("relabel", str(relabel))] if relabel else []
        added = Added(digest(*content) if content else "", flags, rows)
        as_given = replace(placer, task=replace(task, corrected=None))
        plain = cls.of(as_given, unscored, (), None, None) if flags else None
        return cls([own for _, own in more], added, teacher.run if teacher else None, plain)

    def images(self, task: Task) -> Images:
        return joined([task.train_source, *(own.images for own in self.more)])

    def labels(self, task: Task, fold: int) -> np.ndarray:
        """Of those images, as that fold's members are taught them."""
        own = task.labels if task.corrected is None else task.corrected
        return np.concatenate([own, *(more.labels[fold] for more in self.more)])

    def rows(self, task: Task, fold: int) -> np.ndarray:
        """Those of the added images that the fold's members may train on."""
        is_used = np.hstack([[], *(more.is_used[fold] for more in self.more)])
        return len(task.labels) + np.flatnonzero(is_used)
