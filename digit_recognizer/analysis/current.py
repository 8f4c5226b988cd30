"""A run's data as its files are now: moved, relabelled, or with another test file."""

import contextlib
import json
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..core import ARTIFACTS
from ..core.errors import UserError
from ..core.progress import note
from ..core.split import rows_of
from ..core.task import Task
from ..datasets.discovery import Files, find_files
from ..datasets.loading import find_data, load
from ..store.run import Run

_OF_THE_TEST = "test_images test_pictures test_ids test_groups answers source header form form_note"


def _moved(run: Run) -> Path | None:
    """Where the data would be if the whole project was renamed or copied, with the run in it."""
    source, here = Path(run.task.source), run.folder.resolve().parent.parent
    for project in source.parents:
        place = here / source.relative_to(project)
        if place.exists() and (not source.exists() or (project / ARTIFACTS).exists()):
            return place if place != source else None
    return None


def _read(own: Task, place: Path) -> Task | None:
    """None if the files are gone. They are not read again if they are untouched."""
    try:
        files = find_data(place)
    except UserError:
        return None
    if place.is_file() and isinstance(files, Files) and not files.test:  # one may lie beside it
        with contextlib.suppress(UserError):
            if (beside := find_files(place.parent)).train == files.train:
                place, files = place.parent, beside
    if files.stamp == own.stamp:
        return replace(own, source=str(place)) if str(place) != own.source else own
    return load(place, **json.loads(own.reading))


def is_its_data(own: Task, now: Task) -> bool:
    """Some labels may have been corrected, and rows added or removed."""
    rows = rows_of(own.train_keys, now.train_keys)
    is_alike = own.names(own.labels) == now.names(now.labels[rows])
    is_there = now.shape == own.shape and np.mean(rows >= 0) >= 0.5
    return bool(is_there and is_alike[rows >= 0].mean() >= 2 / 3)


def _with_its_test(run: Run, now: Task) -> Task:
    own = run.task
    if now.train_images is own.train_images:
        return now
    if not is_its_data(own, now):
        raise UserError(
            f"{now.source} does not hold the data that {run.name} was trained on, so its "
            "predictions would be for other images or labels. Train again, or give --data the "
            "original files."
        )
    if len(now.test_ids) and now.test_digest != own.test_digest:
        note(f"Taking the test rows now in {now.source}, which {run.name} was not trained with.")
    elif not len(now.test_ids) and now.images_digest != own.images_digest:
        note(
            f"{now.source} has no test rows, so those of {run.name} are taken. To label the rows "
            "of a table itself, name it without --data."
        )
    if now.has_tags and now.classes != own.classes:  # its answers have other columns
        now = replace(now, answers=None)
    test = {name: getattr(now, name) for name in _OF_THE_TEST.split()}
    return replace(own, **test) if len(now.test_ids) else own


def current_task(run: Run, given: Task | None = None) -> Task:
    """The run's training rows, with today's test rows, sample submission and answer key."""
    if given or not Path(run.task.source).is_absolute():
        return _with_its_test(run, given or run.task)
    if (place := _moved(run)) and (now := _read(run.task, place)):
        # Other images there mean that the run is a guest in another project.
        if np.isin(now.train_keys, run.task.train_keys).any():
            return _with_its_test(run, now)
        note(f"{place} holds other data than {run.name}'s, and is not used.")
    return _with_its_test(run, _read(run.task, Path(run.task.source)) or run.task)
