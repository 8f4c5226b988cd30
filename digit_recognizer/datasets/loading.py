"""From what `--data` names to a checked Task."""

import contextlib
import json
import math
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import UserError
from ..core.progress import note
from ..core.task import IN_MEMORY, Task, strata_of
from ..stats.metrics import metric_named
from .album import Album, find_album
from .discovery import Files, find_files, is_numpy
from .forms import check_metric, form_of, key_of
from .group_column import group_cells, group_column
from .ids import in_first_order, row_ids, submission_format
from .in_memory import rows_in_memory
from .layout import Expected
from .picture_rows import read_album
from .pixel_files import read_pixel_files
from .practice import PRACTICE
from .submissions import Answers, read_answers
from .tables import ImageRows, transposed
from .targets import positive_class, targets_of


def find_data(path: Path) -> Album | Files:
    return find_album(path) or find_files(path)


def load(
    data: str | Path = "data",
    *,
    shape: str | None = None,
    transpose: bool = False,
    label_column: str | None = None,
    group: str | None = None,
    metric: str | None = None,
) -> Task:
    """Reads a folder, file or archive, or the practice data `"demo"` or `"mnist"`."""
    reading = {"shape": shape, "transpose": transpose, "label_column": label_column, "group": group}
    metric = metric and metric_named(metric).name
    if isinstance(data, str) and data in PRACTICE:
        if shape or transpose or label_column or group not in (None, "none"):
            raise UserError(f"--data {data} is ready to use: drop the flags on how to read it.")
        task = PRACTICE[data]()
    else:
        expected = Expected(parse_shape(shape), label_column, group)
        task = _read(Path(data).expanduser(), expected, transpose, metric)
    return _judged(task, reading, metric)


def load_arrays(data: Any, labels: Any, test: Any, groups: Any, **reading: Any) -> Task:
    metric = (metric := reading.pop("metric")) and metric_named(metric).name
    group = reading["group"] if groups is None else "group"
    expected = Expected(parse_shape(reading["shape"]), reading["label_column"], group)
    train = rows_in_memory("data", data, expected, labels, groups)
    if test is None:
        test = ImageRows(train.images[:0])
    else:
        test = rows_in_memory("test", test, expected.of_test())
    if test.images.shape[1:] != train.images.shape[1:]:
        sizes = ("×".join(map(str, rows.images.shape[1:])) for rows in (test, train))
        raise UserError("test: images of {}, but the training images are {}.".format(*sizes))
    if len(given := getattr(data, "shape", ())) == 4 and train.images.shape[1] > 1:
        reading["shape"] = reading["shape"] or "x".join(map(str, given[1:]))  # for flat rows later
    if reading["transpose"]:
        train, test = transposed(train), transposed(test)
    names = Files(Path("data"), Path("test"))  # the arguments', for messages
    task = _task(names, ("data", train, test), None, None, expected, metric)
    return _judged(replace(task, source=IN_MEMORY), reading, metric)


def _judged(task: Task, reading: dict, metric: str | None) -> Task:
    chosen = metric_named(metric or task.metric, len(task.classes), are_tags=task.has_tags)
    check_metric(chosen, task.classes)
    return replace(task, metric=chosen.name, reading=json.dumps(reading | {"metric": metric}))


def training_rows(
    data: Task | str | Path, classes: tuple[str, ...], are_tags: bool, reading: dict
) -> ImageRows:
    """Of other data, which may have only one of the classes, or need other flags to be read."""
    if isinstance(data, Task) or (isinstance(data, str) and data in PRACTICE):
        task = data if isinstance(data, Task) else PRACTICE[data]()
        labels = task.labels.astype(str) if task.has_tags else task.names(task.labels)
        groups = {} if task.train_groups is None else {task.group_by: task.train_groups}
        return ImageRows(task.train_images, labels, groups, task.classes, task.train_pictures)
    files = find_data(Path(data).expanduser())
    plain = Expected(None, None, reading.get("group"), frozenset(classes), classes * are_tags)
    shape, column = parse_shape(reading.get("shape")), reading.get("label_column")
    transpose = bool(reading.get("transpose"))
    for like in (replace(plain, shape=shape, label_column=column), replace(plain, shape=shape)):
        with contextlib.suppress(UserError):
            if like != plain:
                return _rows(files, like, None, transpose)[1]
    return _rows(files, plain, None, transpose and isinstance(files, Files))[1]


def _rows(
    files: Album | Files, expected: Expected, sample: Answers | None, transpose: bool
) -> tuple[object, ImageRows, ImageRows]:
    if isinstance(files, Album):
        if expected.shape or transpose:
            raise UserError(f"{files.place} holds pictures: drop --shape and --transpose.")
        return read_album(files, expected, sample)
    train, test = read_pixel_files(files, expected)
    if transpose:
        train, test = transposed(train), transposed(test)
    elif files.train.name.lower().startswith("emnist"):
        note(f"{files.train}: EMNIST stores its images transposed. Add --transpose.")
    return files.train, train, in_first_order(files.test, test, sample)


def _sample_and_key(
    files: Album | Files, expected: Expected
) -> tuple[Answers | None, Answers | None, Expected]:
    """A key stands in for a missing sample. Without test rows, a sample only tells the classes."""
    has_test, sample = bool(isinstance(files, Album) or files.test or is_numpy(files.train)), None
    key = read_answers(files.solution) if files.solution and has_test else None
    with contextlib.nullcontext() if has_test else contextlib.suppress(UserError):
        sample = read_answers(files.sample) if files.sample else None
    if sample:
        allowed = sample.labels.tolist() if sample.labels.ndim == 1 else sample.label_names
        expected = replace(expected, sample_labels=frozenset(allowed))
    if sample := (sample or key) if has_test else None:
        names = sample.label_names
        expected = replace(expected, sample_columns=names, label_name=names[0] * (len(names) == 1))
    return sample, key, expected


def _form_for_names(
    classes: tuple[str, ...], sample: Answers, key: Answers | None
) -> tuple[str, str]:
    """And a note. Folders and files may spell the classes otherwise than the submission does."""
    if {*classes} & {*sample.labels, *(key.labels.ravel() if key else ())}:
        return "label", ""
    if len(classes) == 2 and {*sample.labels} <= {"0", "1"}:
        return "number", ""
    return "label", (
        f"The sample has {sample.labels[0]}, but the answers are names such as {classes[0]}. "
        "If the competition wants numbers, name the folders by them."
    )


def _read(path: Path, expected: Expected, transpose: bool, metric: str | None) -> Task:
    files = find_data(path)
    stamp = files.stamp  # before reading, so that a change meanwhile is noticed later
    sample, key, expected = _sample_and_key(files, expected)
    task = _task(files, _rows(files, expected, sample, transpose), sample, key, expected, metric)
    return replace(task, source=str(path.resolve()), stamp=stamp)


def _task(
    files: Album | Files,
    rows: tuple[object, ImageRows, ImageRows],
    sample: Answers | None,
    key: Answers | None,
    expected: Expected,
    metric: str | None,
) -> Task:
    source, train, test = rows
    assert train.labels is not None
    is_by_place = isinstance(files, Album) and not train.label_names
    may_be_tags = not is_by_place and metric in (None, "f1", "macro-f1", "auc", "log-loss")
    classes, labels = targets_of(
        source, train.labels, train.label_names, expected.sample_columns, may_be_tags=may_be_tags
    )
    # F1, and a submission of 0 and 1, take the second class for the positive one.
    is_free_to_order = (isinstance(files, Album) or metric == "f1") and labels.ndim == 1
    if is_free_to_order and len(classes) == 2 and not positive_class(expected.label_name, classes):
        classes, labels = classes[::-1], 1 - labels
    sample, are_tags = sample if len(test.images) else None, labels.ndim == 2
    of_test = files.test or source
    header, ids = submission_format(of_test, test, sample)
    answers = None
    if key and len(ids):
        answers = replace(key, labels=key_of(key, classes, are_tags)).labels_for(ids, of_test)
    elif test.labels is not None:
        own = Answers(of_test, ("id", *test.label_names), ids, test.labels)
        answers = key_of(own, classes, are_tags)
    if answers is not None and not are_tags:
        _check_answers(files.solution or of_test, source, answers, classes)
    column = group_column(source, train, strata_of(labels), expected)
    (form, usual), form_note = form_of(sample, classes, are_tags), ""
    if sample and is_by_place and form == "label":
        form, form_note = _form_for_names(classes, sample, key)
    if len(ids) and not sample:
        made_up = "" if header[0] in test.others else ", and the ids count the test rows from 1"
        columns = ",".join(header)
        form_note = f"No sample submission was found, so the header is {columns}{made_up}."
    return Task(
        train.images,
        labels,
        classes,
        test.images,
        ids,
        header,
        answers,
        group_by=column,
        train_groups=group_cells(train, column),
        test_groups=group_cells(test, column),
        form_note=form_note,
        metric=usual,
        form=form if files.sample or form == "probabilities" else "",
        train_pictures=train.pictures,
        test_pictures=test.pictures,
        train_ids=train.files,
        row_ids=None if train.files is not None else row_ids(train, header[0]),
    )


def parse_shape(shape: str | None) -> tuple[int, ...] | None:
    if shape is None:
        return None
    if re.fullmatch(r"[1-9]\d{0,8}( *[x×,] *[1-9]\d{0,8}){1,2}", shape.lower()):
        sizes = tuple(map(int, re.findall(r"\d+", shape)))
        if math.prod(sizes) >= 4 and (len(sizes) == 2 or min(sizes[0], sizes[2]) <= 4):
            return sizes
    raise UserError(
        f"--shape {shape}: write HEIGHTxWIDTH, as 32x24. For colour, write 3x32x32 if a row "
        "holds one channel after another, or 32x32x3 if it holds one pixel after another."
    )


def _check_answers(
    file: object, source: object, answers: np.ndarray, classes: tuple[str, ...]
) -> None:
    unknown = answers[~np.isin(answers, classes)]
    if not len(unknown):
        return
    problem = (
        f"{file}: {len(unknown):,} of its {len(answers):,} labels (such "
        f"as {str(unknown[0])!r}) never occur in {Path(str(source)).name}. Spell the labels "
        "alike in both, and check that the training file is not cut short."
    )
    if 2 * len(unknown) > len(answers):
        raise UserError(problem)
    note(f"{problem} Those rows count as errors.")
