"""Rows that a run has never met, in the place of its test rows."""

import contextlib
import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..core.errors import UserError
from ..core.progress import note
from ..core.task import Task
from ..datasets.album import Album
from ..datasets.arrays import read_arrays
from ..datasets.discovery import ARRAYS, TABLES, is_numpy, name_of
from ..datasets.extra import like
from ..datasets.forms import check_submission, form_note, key_of
from ..datasets.grouping import overlap_of
from ..datasets.ids import submission_format
from ..datasets.layout import Expected
from ..datasets.loading import find_data, load, parse_shape
from ..datasets.practice import PRACTICE
from ..datasets.submissions import Answers
from ..datasets.tables import ImageRows, read_table, transposed
from ..engine.inference import Predictor
from ..store.run import Run
from .current import is_its_data
from .evaluation import tta_choice
from .outputs import choose_output, write_output
from .submitting import Submission, answers_from, require_extra_rows_checked, scores_of


def _table(own: Task, file: Path, reading: dict) -> ImageRows:
    shape = parse_shape(reading.get("shape")) or own.shape
    if is_numpy(file):
        first, test = read_arrays(file, parse_shape(reading.get("shape")))
        rows = test or first
    else:
        expected = Expected(shape, reading.get("label_column"), classes=frozenset(own.classes))
        rows = read_table(file, expected)[0]
        if expected.label_column and rows.labels is None:
            note(f"{file}: no labels are read from {expected.label_column}, so nothing is scored.")
    return transposed(rows) if reading.get("transpose") else rows


def _rows_of(other: Task) -> ImageRows:
    """Its test rows or, where it has none, its labelled rows."""
    if len(other.test_ids):
        note(f"Taking the {len(other.test_ids):,} test rows of {other.source}.")
        ids, images, pictures = other.test_ids, other.test_images, other.test_pictures
        labels = other.answers
    else:
        ids, images, pictures = other.ids, other.train_images, other.train_pictures
        labels = other.labels if other.has_tags else other.names(other.labels)
    labels = labels if labels is None else labels.astype(str)
    return ImageRows(images, labels, {"id": ids}, other.classes * other.has_tags, pictures)


def is_table(name: str | Path) -> bool:
    """By its ending."""
    return bool(re.fullmatch(rf"({TABLES}|{ARRAYS})(\.zip)?", name_of(Path(name))))


def read_data(
    own: Task, data: Task | str | Path, asked: dict, *, may_be_its_own: bool = False
) -> Task | ImageRows | None:
    """A data set; or a lone table's rows, which need no labels; or None for unlabelled pictures."""
    if isinstance(data, Task) or data in PRACTICE:
        return data if isinstance(data, Task) else load(data)
    reading = {key: json.loads(own.reading).get(key) for key in ("shape", "transpose")}
    reading |= {key: value for key, value in asked.items() if value}
    path = Path(data).expanduser()
    try:
        files = find_data(path)
    except UserError:
        if not path.is_dir():
            raise
        tables = [file for file in path.iterdir() if name_of(file).endswith(".csv")]
        if tables[1:]:
            raise UserError(f"{path}: it holds several tables. Name the one to label.") from None
        return _table(own, tables[0], reading) if tables else None
    if not isinstance(files, Album) and files.train == path and not files.train_labels:
        with contextlib.suppress(UserError):  # then it is no training file
            if may_be_its_own and is_its_data(own, whole := load(path, **reading)):
                return whole
        return _table(own, path, reading)
    try:
        return load(path, **reading)
    except UserError:
        if isinstance(files, Album) and not files.labelled:
            return None
        raise


def with_new_rows(
    own: Task, data: Task | str | Path, found: Task | ImageRows | None
) -> Task | None:
    """None for pictures that have no labels, or are unlike its own: those are read one by one."""
    source = data.source if isinstance(data, Task) else str(data)
    if not (rows := _rows_of(found) if isinstance(found, Task) else found):
        return None
    if not own.train_pictures and (rows.pictures or rows.images.shape[1:] != own.shape):
        if not isinstance(data, Task) and isinstance(find_data(Path(data).expanduser()), Album):
            return None
        sizes = ("×".join(map(str, shape)) for shape in (rows.images.shape[1:], own.shape))
        raise UserError("{}: images of {}, but the run takes {}.".format(source, *sizes))
    (images, given), ids = like(own, rows, source), submission_format(source, rows, None)[1]
    answers = None
    if rows.labels is not None:
        key = Answers(source, ("id", *rows.label_names), ids, rows.labels)
        answers = key_of(key, own.classes, own.has_tags)
    place = source if isinstance(data, Task) else str(Path(data).expanduser().resolve())
    pictures = given if own.train_pictures else None
    test: dict = {"test_images": images, "test_pictures": pictures, "test_groups": None}
    return replace(own, **test, test_ids=ids, answers=answers, form_note="", source=place)


def _scores(run: Run, task: Task, tta: bool, given: np.ndarray) -> dict:
    """Where the rows have labels, and are known to be new to the run."""
    if task.answers is None:
        return {}
    overlap = overlap_of(task)
    if overlap.trains_on_test or 2 * overlap.near >= overlap.rows:
        note("The run was trained on many of these rows, so their score is left out.")
        return {}
    try:
        require_extra_rows_checked(run, task)
    except UserError as error:
        note(f"The test score is left out. {error}")
        return {}
    return scores_of(run, task, tta, given, overlap.groups)


def write_new_rows(
    predictor: Predictor, task: Task, asked: str | Path | None, tta: bool | None, *, overwrite: bool
) -> Submission:
    """Unlike a submission, they may be rows that it was trained on, and the run keeps nothing."""
    run = predictor.run
    tta, reason = tta_choice(run, tta)
    given = predictor.probabilities(task.test_source, tta=tta)
    answers = answers_from(predictor, task, tta, given)
    check_submission(answers, task, run.metric)
    name = re.sub(r"(\.[a-z][a-z2]{1,2})+$|[()]", "", Path(task.source).name, flags=re.IGNORECASE)
    default = f"{name}-predictions.csv"
    # It may replace none of the run's own data files, and only answers for these very images.
    if asked:
        choose_output(asked, default, run.task, overwrite=True)
    alone = replace(task, train_images=task.test_images, train_pictures=task.test_pictures)
    path = write_output(answers.content, asked, default, alone, run, overwrite=overwrite)
    about = len(task.test_ids), len(run.averaged()), tta, reason, form_note(task, run.metric)
    return Submission(path, run.name, *about, **_scores(run, task, tta, given), is_an_entry=False)
