"""From what `--data` names to a checked Task."""

import contextlib
import json
import math
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..core.errors import UserError
from ..core.progress import note
from ..core.task import Task
from .discovery import Files, find_files, is_idx
from .group_column import group_cells, group_column
from .ids import in_first_order, submission_format
from .idx import read_idx
from .labels import number_classes
from .layout import Expected
from .practice import PRACTICE
from .submissions import read_answers
from .tables import ImageRows, read_table


def load(
    data: str | Path = "data",
    *,
    shape: str | None = None,
    transpose: bool = False,
    label_column: str | None = None,
    group: str | None = None,
) -> Task:
    """Reads a folder, file or zip, or the practice data `"demo"` or `"mnist"`."""
    if isinstance(data, str) and data in PRACTICE:
        if shape or transpose or label_column or group not in (None, "none"):
            raise UserError(f"--data {data} is ready to use: drop the flags on how to read it.")
        return PRACTICE[data]()
    path = Path(data).expanduser()
    files = find_files(path)
    stamp = files.stamp
    key = read_answers(files.solution) if files.solution and files.test else None
    sample = None
    with contextlib.nullcontext() if files.test else contextlib.suppress(UserError):
        sample = read_answers(files.sample) if files.sample else None
    allowed = frozenset(sample.labels.tolist() if sample else ())
    sample = (sample or key) if files.test else None
    name = sample.header[1] if sample else ""
    expected = Expected(_parse_shape(shape), label_column, group, allowed, name)
    train, test = _read_idx(files, expected) if is_idx(files.train) else _read_csv(files, expected)
    if transpose:
        train, test = (replace(r, images=r.images.swapaxes(2, 3).copy()) for r in (train, test))
    elif files.train.name.lower().startswith("emnist"):
        note(f"{files.train}: EMNIST stores its images transposed. Add --transpose.")

    assert train.labels is not None
    classes, labels = number_classes(files.train, train.labels)
    test = in_first_order(files, test, sample)
    header, ids = submission_format(files, test, sample)
    answers = key.checked(classes).labels_for(ids, files.test) if key else test.labels
    if answers is not None:
        _check_answers(files, answers, classes)
    reading = {"shape": shape, "transpose": transpose, "label_column": label_column, "group": group}
    column = group_column(files.train, train, expected)
    origin = str(path.resolve()), stamp, json.dumps(reading)
    groups = column, group_cells(train, column), group_cells(test, column)
    task = Task(train.images, labels, classes, test.images, ids, header, answers, *origin, *groups)
    if len(ids) and not sample:
        made_up = "" if header[0] in test.others else ", and the ids count the test rows from 1"
        form = f"No sample submission was found, so the header is {','.join(header)}{made_up}."
        task = replace(task, form_note=form)
    return task


def _parse_shape(shape: str | None) -> tuple[int, ...] | None:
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


def _read_csv(files: Files, expected: Expected) -> tuple[ImageRows, ImageRows]:
    train, of_test = read_table(files.train, expected)
    return train, read_table(files.test, of_test)[0] if files.test else ImageRows(train.images[:0])


def _read_idx(files: Files, expected: Expected) -> tuple[ImageRows, ImageRows]:
    if files.train_labels is None:
        raise UserError(f"{files.train}: its labels-idx1 file is missing. Put it beside it.")
    train = read_idx(files.train, files.train_labels)
    shape = train.images.shape[1:]
    if expected.label_column or expected.shape not in (None, shape, shape[1:]):
        raise UserError(
            f"{files.train}: IDX files give their own shape, here {shape[1]}x{shape[2]}, and "
            "labels. Drop --shape and --label-column."
        )
    test = read_idx(files.test, files.test_labels) if files.test else ImageRows(train.images[:0])
    if test.images.shape[1:] != shape:
        raise UserError(
            f"{files.test}: images of {test.images.shape[2:]}, but {shape[1:]} in "
            f"{files.train.name}. Use the files of one data set."
        )
    return train, test


def _check_answers(files: Files, answers: np.ndarray, classes: tuple[str, ...]) -> None:
    unknown = answers[~np.isin(answers, classes)]
    if not len(unknown):
        return
    problem = (
        f"{files.solution or files.test}: {len(unknown):,} of its {len(answers):,} labels (such "
        f"as {str(unknown[0])!r}) never occur in {files.train.name}. Spell the labels alike in "
        "both, and check that the training file is not cut short."
    )
    if 2 * len(unknown) > len(answers):
        raise UserError(problem)
    note(f"{problem} Those rows count as errors.")
