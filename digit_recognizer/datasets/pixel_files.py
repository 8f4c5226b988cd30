"""The rows of pixel data, from tables, IDX or NumPy files, with labels inside them or apart."""

import re
from dataclasses import replace

import numpy as np

from ..core.errors import UserError
from ..core.progress import note
from .arrays import arrays_in, label_text, read_arrays
from .columns import plain_name
from .discovery import Files, is_idx, is_numpy
from .idx import read_idx
from .labels import check_labels, one_spelling
from .layout import Expected
from .tables import ImageRows, read_table
from .text import File, is_number, text_table


def _in_order_of(file: File, rows: ImageRows, ids: dict[str, np.ndarray]) -> list[int] | slice:
    """Each image's row among the labels, if both have the same column of ids."""
    for name, cells in reversed(ids.items()):
        for own_name, own in rows.others.items():
            if plain_name(name) and plain_name(name) == plain_name(own_name):
                row_of = {cell.lstrip("0"): row for row, cell in enumerate(cells.tolist())}
                if lacking := [cell for cell in own.tolist() if cell.lstrip("0") not in row_of]:
                    raise UserError(f"{file}: no label for the id {lacking[0]}. Add its row.")
                return [row_of[cell.lstrip("0")] for cell in own]
    return slice(None)


def _label_table(file: File, rows: ImageRows) -> tuple[np.ndarray, tuple[str, ...]]:
    with text_table(file, fewest_columns=1) as table:
        cells = table.text_rows(None)[1]
    first, names = cells[0].tolist(), [""] * cells.shape[1]
    is_counted = first == list(map(str, range(len(first))))  # as pandas names columns
    has_counted_header = is_counted and len(cells) == len(rows.images) + 1
    is_worded = not any(map(is_number, first)) and not (cells[1:] == cells[0]).any()
    if has_counted_header:
        note(f"{file}: one row more than there are images, so its first is taken for a header.")
    if is_worded or has_counted_header:
        names, cells = first, cells[1:]
    columns = [one_spelling(column.tolist()) for column in cells.T]
    ids = [i for i, own in enumerate(columns) if len(set(own)) == len(own) > 2 and len(columns) > 1]
    rest = [i for i in range(len(columns)) if i not in ids] or [-1]
    order = _in_order_of(file, rows, {names[i]: columns[i] for i in ids})
    labels = np.stack([columns[i][order] for i in rest], 1)
    return labels if len(rest) > 1 else labels[:, 0], tuple(names[i] for i in rest if names[i])


def _with_labels(rows: ImageRows, file: File | None) -> ImageRows:
    """From a file of their own: in the images' order, unless both have the same column of ids."""
    if file is None:
        return rows
    if is_numpy(file):
        labels, names = label_text(next(iter(arrays_in(file).values()))), tuple[str, ...]()
    else:
        labels, names = _label_table(file, rows)
    if len(labels) != len(rows.images):
        raise UserError(
            f"{file}: {len(labels):,} labels for {len(rows.images):,} images. "
            "One file may be cut short; use the two files of one data set."
        )
    return _checked(replace(rows, labels=labels, label_header=names), file, bool(names))


def _checked(rows: ImageRows, file: File, has_header: bool = False) -> ImageRows:
    if rows.labels is not None and rows.labels.ndim == 1:
        check_labels(file, rows.labels.tolist(), range(1 + has_header, len(rows.labels) + 2))
    return rows


def _by_usage(rows: ImageRows) -> tuple[ImageRows, ImageRows | None]:
    """FER-2013's one table says in the column Usage which rows are the test."""
    usage = [cells for name, cells in rows.others.items() if plain_name(name) == "usage"]
    is_test = np.array([bool(re.search("test", cell, re.I)) for cell in usage[0]] if usage else [])
    if is_test.all() or not is_test.any() or rows.labels is None:
        return rows, None
    others = {name: cells for name, cells in rows.others.items() if plain_name(name) != "usage"}
    rows = replace(rows, others=others)
    return rows.some(~is_test), rows.some(is_test)


def _read_tables(files: Files, expected: Expected) -> tuple[ImageRows, ImageRows | None]:
    train, of_test = read_table(files.train, expected, is_bare=bool(files.train_labels))
    train = _with_labels(train, files.train_labels)
    if not files.test:
        return _by_usage(train)
    test = read_table(files.test, of_test, is_bare=bool(files.train_labels))[0]
    return train, _with_labels(test, files.test_labels)


def _read_numpy(files: Files, expected: Expected) -> tuple[ImageRows, ImageRows | None]:
    train, test = read_arrays(files.train, expected.shape)
    if (train := _with_labels(_checked(train, files.train), files.train_labels)).labels is None:
        raise UserError(
            f"{files.train}: it has images but no labels. Save them in it as y, or beside it "
            "as train_labels.npy."
        )
    if files.test:
        test = _with_labels(read_arrays(files.test, expected.shape)[0], files.test_labels)
    return train, test


def _read_idx(files: Files, expected: Expected) -> tuple[ImageRows, ImageRows | None]:
    if files.train_labels is None:
        raise UserError(f"{files.train}: its labels-idx1 file is missing. Put it beside it.")
    train = read_idx(files.train, files.train_labels)
    shape = train.images.shape[1:]
    if expected.label_column or expected.shape not in (None, shape, shape[1:]):
        raise UserError(
            f"{files.train}: IDX files give their own shape, here {shape[1]}x{shape[2]}, and "
            "labels. Drop --shape and --label-column."
        )
    return train, read_idx(files.test, files.test_labels) if files.test else None


def read_pixel_files(files: Files, expected: Expected) -> tuple[ImageRows, ImageRows]:
    if is_idx(files.train):
        train, test = _read_idx(files, expected)
    elif is_numpy(files.train):
        train, test = _read_numpy(files, expected)
    else:
        train, test = _read_tables(files, expected)
    test = test or ImageRows(train.images[:0])
    if test.images.shape[1:] != train.images.shape[1:]:
        raise UserError(
            f"{files.test or files.train}: test images of {test.images.shape[2:]}, but "
            f"{train.images.shape[2:]} in {files.train.name}. Use the files of one data set."
        )
    return train, test
