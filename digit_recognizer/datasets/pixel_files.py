"""The rows of pixel data, from tables, IDX or NumPy files, with labels inside them or apart."""

import re
from dataclasses import replace

import numpy as np

from ..core.errors import UserError
from .arrays import arrays_in, label_text, read_arrays
from .columns import LABEL_NAMES, is_named, plain_name
from .discovery import Files, is_idx, is_numpy
from .idx import read_idx
from .labels import check_labels
from .layout import Expected
from .tables import ImageRows, read_table
from .text import File, is_number, text_table


def _with_labels(rows: ImageRows, file: File | None) -> ImageRows:
    """From a file of their own: in the images' order, unless both have the same ids."""
    if file is None:
        return rows
    names: list[str] = []
    if is_numpy(file):
        labels, lines = label_text(next(iter(arrays_in(file).values()))), None
    else:
        with text_table(file, fewest_columns=1) as table:
            lines, cells = table.text_rows(None)
        first = cells[0].tolist()
        is_named_so = any(is_named(LABEL_NAMES, name) and len(name) > 1 for name in first)
        is_worded = not all(map(is_number, first)) and all(map(is_number, cells[-1].tolist()))
        if is_named_so or is_worded or len(cells) == len(rows.images) + 1:
            names, cells, lines = first, cells[1:], lines[1:]
        labels = label_text(cells)
        if labels.ndim == 2 and len(set(ids := labels[:, 0])) == len(labels) > 2:
            labels, names, order = label_text(labels[:, 1:]), names[1:], ids.argsort()
            for own in rows.others.values():
                if set(own) == set(ids):
                    labels = labels[order[np.searchsorted(ids, own, sorter=order)]]
                    break
    if len(labels) != len(rows.images):
        raise UserError(
            f"{file}: {len(labels):,} labels for {len(rows.images):,} images. "
            "One file may be cut short; use the two files of one data set."
        )
    if labels.ndim == 1 and lines is not None:
        check_labels(file, labels.tolist(), lines.tolist())
    return replace(rows, labels=labels, label_names=tuple(names))


def _by_usage(rows: ImageRows) -> tuple[ImageRows, ImageRows]:
    """FER-2013's one table says in the column Usage which rows are the test."""
    usage = [cells for name, cells in rows.others.items() if plain_name(name) == "usage"]
    is_test = np.array([bool(re.search("test", cell, re.I)) for cell in usage[0]] if usage else [])
    if is_test.all() or not is_test.any() or rows.labels is None:
        return rows, ImageRows(rows.images[:0])
    others = {name: cells for name, cells in rows.others.items() if plain_name(name) != "usage"}
    train, test = (
        ImageRows(
            rows.images[own],
            rows.labels[own],
            {n: c[own] for n, c in others.items()},
            rows.label_names,
        )
        for own in (~is_test, is_test)
    )
    return train, test


def _read_tables(files: Files, expected: Expected) -> tuple[ImageRows, ImageRows]:
    train, of_test = read_table(files.train, expected, is_bare=bool(files.train_labels))
    train = _with_labels(train, files.train_labels)
    if not files.test:
        return _by_usage(train)
    test = read_table(files.test, of_test, is_bare=bool(files.train_labels))[0]
    return train, _with_labels(test, files.test_labels)


def _read_numpy(files: Files, expected: Expected) -> tuple[ImageRows, ImageRows]:
    train, test = read_arrays(files.train, expected.shape)
    if (train := _with_labels(train, files.train_labels)).labels is None:
        raise UserError(
            f"{files.train}: it has images but no labels. Save them in it as y, or beside it "
            "as train_labels.npy."
        )
    if files.test:
        test = _with_labels(read_arrays(files.test, expected.shape)[0], files.test_labels)
    return train, test or ImageRows(train.images[:0])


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
    return train, test


def read_pixel_files(files: Files, expected: Expected) -> tuple[ImageRows, ImageRows]:
    read = (
        _read_idx if is_idx(files.train) else _read_numpy if is_numpy(files.train) else _read_tables
    )
    train, test = read(files, expected)
    if test.images.shape[1:] != train.images.shape[1:]:
        raise UserError(
            f"{files.test or files.train}: test images of {test.images.shape[2:]}, but "
            f"{train.images.shape[2:]} in {files.train.name}. Use the files of one data set."
        )
    return train, test
