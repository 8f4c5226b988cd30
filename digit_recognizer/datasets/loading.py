"""From what `--data` names to a checked Competition."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..errors import UserError
from .competition import DEFAULT_HEADER, Competition
from .discovery import Files, find_files, is_idx
from .idx import read_idx
from .limits import MOST_CLASSES
from .practice import PRACTICE
from .submissions import read_answers
from .tables import ImageRows, read_table
from .text import natural_order


def load(
    data: str | Path = "data",
    *,
    shape: str | None = None,
    transpose: bool = False,
    label_column: str | None = None,
) -> Competition:
    """Reads a folder, file or zip, or the practice data `"demo"` or `"mnist"`."""
    if isinstance(data, str) and data in PRACTICE:
        if shape or transpose or label_column:
            raise UserError(f"--data {data} is ready to use: drop the flags on how to read it.")
        return PRACTICE[data]()
    path = Path(data).expanduser()
    files = find_files(path)
    stamp = files.stamp
    train, test = _read_images(files, _parse_shape(shape), label_column)
    if transpose:
        train, test = (replace(r, images=r.images.swapaxes(2, 3).copy()) for r in (train, test))

    assert train.labels is not None
    classes, labels = _number_classes(files, train.labels)
    header, ids = _submission_format(files, test)
    answers = test.labels if test.labels is not None and len(set(test.labels)) > 1 else None
    if files.solution and files.test:
        answers = read_answers(files.solution).labels_for(ids, files.test)
    if answers is not None and not np.isin(answers, classes).any():
        raise UserError(
            f"{files.solution or files.test}: none of its labels (such as {str(answers[0])!r}) "
            f"occurs in {files.train.name}. Spell the labels alike in both."
        )
    reading = json.dumps({"shape": shape, "transpose": transpose, "label_column": label_column})
    source = str(path.resolve())
    return Competition(
        train.images, labels, classes, test.images, ids, header, answers, source, stamp, reading
    )


def reloaded(competition: Competition) -> Competition:
    """The data as its files are now. It is not read again if they are untouched, or gone."""
    if competition.source in PRACTICE:
        return competition
    try:
        stamp = find_files(Path(competition.source)).stamp
    except UserError:
        return competition
    if stamp == competition.stamp:
        return competition
    return load(Path(competition.source), **json.loads(competition.reading))


def _parse_shape(shape: str | None) -> tuple[int, ...] | None:
    if shape is None:
        return None
    if not re.fullmatch(r"[1-9]\d*([x×,][1-9]\d*){1,2}", shape.lower()):
        raise UserError(f"--shape {shape}: write HEIGHTxWIDTH or CHANNELSxHEIGHTxWIDTH, as 28x28.")
    return (1, *map(int, re.findall(r"\d+", shape)))[-3:]


def _read_images(
    files: Files, shape: tuple[int, ...] | None, label_column: str | None
) -> tuple[ImageRows, ImageRows]:
    if is_idx(files.train):
        if files.train_labels is None:
            raise UserError(f"{files.train}: its labels-idx1 file is missing. Put it beside it.")
        train = read_idx(files.train, files.train_labels)
    else:
        train = read_table(files.train, shape=shape, label_column=label_column, is_training=True)
    shape = train.images.shape[1:]
    if files.test is None:
        return train, ImageRows(train.images[:0])
    if is_idx(files.test):
        test = read_idx(files.test, files.test_labels)
    else:
        test = read_table(files.test, shape=shape, label_column=label_column, is_training=False)
    if test.images.shape[1:] != shape:
        raise UserError(
            f"{files.test}: images of {test.images.shape[1:]}, but {shape} in "
            f"{files.train.name}. Use the files of one data set."
        )
    return train, test


def _number_classes(files: Files, labels: np.ndarray) -> tuple[tuple[str, ...], np.ndarray]:
    names, positions = np.unique(labels, return_inverse=True)
    if not 2 <= len(names) <= MOST_CLASSES:
        raise UserError(
            f"{files.train}: {len(names):,} different labels, where 2 to {MOST_CLASSES:,} are "
            "needed. If another column holds the labels, name it with --label-column."
        )
    classes = sorted(names.tolist(), key=natural_order)
    return tuple(classes), np.array([classes.index(name) for name in names])[positions]


def _submission_format(files: Files, test: ImageRows) -> tuple[tuple[str, ...], np.ndarray]:
    """The header, and an id for each test row: its own, or the sample's, or its number from 1."""
    rows = len(test.images)
    if test.ids is not None and len(set(test.ids)) < rows:
        raise UserError(f"{files.test}: the column {test.id_name} repeats an id. Make them differ.")
    if not (files.sample and files.test):
        if test.ids is None:
            return DEFAULT_HEADER, np.array([str(row + 1) for row in range(rows)], str)
        return (test.id_name, "Label" if test.id_name == "ImageId" else "label"), test.ids
    sample = read_answers(files.sample, allow_blank=True)
    if len(sample.ids) != rows:
        raise UserError(
            f"{files.test}: {rows:,} rows, but {files.sample.name} has {len(sample.ids):,}. "
            "One of them may be cut short; download both again."
        )
    if test.ids is not None:
        sample.labels_for(test.ids, files.test)
        return sample.header, test.ids
    # Numbered ids count the test rows, however someone may have sorted the sample since.
    numbered = all(map(str.isdecimal, sample.ids))
    return sample.header, np.array(sorted(sample.ids, key=int)) if numbered else sample.ids
