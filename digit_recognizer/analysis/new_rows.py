"""Rows that a run has never met, in the place of its test rows."""

import json
from dataclasses import replace
from pathlib import Path

from ..core.errors import UserError
from ..core.progress import note
from ..core.task import Task
from ..datasets.album import Album
from ..datasets.arrays import read_arrays
from ..datasets.discovery import is_numpy, name_of
from ..datasets.extra import like
from ..datasets.forms import key_of
from ..datasets.ids import submission_format
from ..datasets.layout import Expected
from ..datasets.loading import find_data, load, parse_shape
from ..datasets.practice import PRACTICE
from ..datasets.submissions import Answers
from ..datasets.tables import ImageRows, read_table, transposed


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


def _read(own: Task, data: Task | str | Path, reading: dict) -> ImageRows | None:
    if isinstance(data, Task) or data in PRACTICE:
        return _rows_of(data if isinstance(data, Task) else load(data))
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
        return _table(own, path, reading)
    try:
        return _rows_of(load(path, **reading))
    except UserError:
        if isinstance(files, Album) and not files.labelled:  # pictures without labels
            return None
        raise


def with_new_rows(own: Task, data: Task | str | Path, reading: dict) -> Task | None:
    """None for pictures that have no labels, or are unlike its own: those are read one by one."""
    stored = {key: json.loads(own.reading).get(key) for key in ("shape", "transpose")}
    source = data.source if isinstance(data, Task) else str(data)
    if not (rows := _read(own, data, stored | {k: v for k, v in reading.items() if v})):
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
