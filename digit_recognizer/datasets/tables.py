"""A CSV file with one image a row."""

from dataclasses import dataclass, field, replace

import numpy as np

from ..core.errors import UserError
from ..core.pictures import Pictures
from .cells import spread_out
from .columns import LABEL_NAMES, Columns, is_named, read_columns
from .labels import check_labels
from .layout import Expected, find_label, find_pixels
from .pixels import read_rows
from .targets import is_binary, ones, tags_in
from .text import File, text_table


@dataclass(frozen=True)
class ImageRows:
    images: np.ndarray  # uint8, N×C×H×W
    labels: np.ndarray | None = None  # text; rows × columns, where each class has its own
    others: dict[str, np.ndarray] = field(default_factory=dict)  # the other columns, by name
    label_header: tuple[str, ...] = ()  # the names of the labels' columns, if they have any
    pictures: Pictures | None = None  # of which `images` are the thumbnails
    files: np.ndarray | None = None  # the ids of pictures

    @property
    def label_names(self) -> tuple[str, ...]:
        """Where each class has a column and those have no names, they count from 0."""
        if self.label_header or self.labels is None or self.labels.ndim == 1:
            return self.label_header
        return tuple(map(str, range(self.labels.shape[1])))

    def some(self, rows: np.ndarray) -> ImageRows:
        """Of pixel data."""
        labels = None if self.labels is None else self.labels[rows]
        others = {name: cells[rows] for name, cells in self.others.items()}
        return ImageRows(self.images[rows], labels, others, self.label_header)


def read_table(
    file: File, expected: Expected, *, is_bare: bool = False
) -> tuple[ImageRows, Expected]:
    """The rows, and what they lead one to expect of the test file that goes with them.

    The labels of a bare one are in another file.
    """
    with text_table(file) as whole:
        table = spread_out(whole)
        columns = read_columns(table)
        pixel_columns, shape = find_pixels(file, columns, expected)
        rows = read_rows(table, columns, pixel_columns)
    images = channels_first(rows.pixels.reshape(-1, *shape))
    in_columns = _label_columns(columns, rows.others, expected)
    if is_bare or in_columns:
        others = {columns.names[i]: c for i, c in rows.others.items() if i not in in_columns}
        of_test = replace(expected, shape=shape).of_test()
        if is_bare:
            return ImageRows(images, None, others), of_test
        names = tuple(columns.names[i] for i in in_columns if i not in columns.numbered)
        marks = np.stack([rows.others[i] for i in in_columns], 1)
        return ImageRows(images, marks, others, names), of_test
    label = find_label(file, columns, rows.others, expected)
    others = {columns.names[i]: cells for i, cells in rows.others.items() if i != label}

    if label is None and expected.is_training:
        raise UserError(
            f"{file}: there is no label column. Is this the test file? "
            "If it does hold labels, name their column with --label-column."
        )
    # A test file's label column often holds a placeholder: nothing, 0, -1 or a question mark.
    if label is None or (not expected.is_training and len(set(rows.others[label])) == 1):
        return ImageRows(images, None, others), expected
    labels = rows.others[label]
    if not tags_in(labels, expected.sample_columns):
        check_labels(
            file, labels.tolist(), rows.line_numbers, expected.classes, expected.sample_labels
        )
    end = (0 if label < pixel_columns[0] else -1) if label in columns.numbered else None
    of_test = replace(expected, shape=shape, label_name=columns.names[label], label_end=end)
    of_test = replace(of_test, classes=frozenset(labels.tolist()), sample_labels=frozenset())
    return ImageRows(images, labels, others), of_test


def _label_columns(
    columns: Columns, others: dict[int, np.ndarray], expected: Expected
) -> list[int]:
    """Those of a table that has a column of 0 and 1 for each class, and no other label."""
    names = [columns.names[i] for i in others]
    if expected.label_column or any(is_named(LABEL_NAMES, name) for name in names):
        return []
    binary = [i for i, cells in others.items() if is_binary(cells)]
    named = [i for i in binary if columns.names[i] in expected.sample_columns]
    if len(named) > 1:
        return named
    is_one_hot = len(binary) > 1 and (ones(np.stack([others[i] for i in binary])).sum(0) == 1).all()
    return binary if is_one_hot else []


def transposed(rows: ImageRows) -> ImageRows:
    return replace(rows, images=rows.images.swapaxes(2, 3).copy())


def channels_first(images: np.ndarray) -> np.ndarray:
    if images.ndim == 3:
        return images[:, None]
    if images.shape[3] < images.shape[1]:
        return np.ascontiguousarray(images.transpose(0, 3, 1, 2))
    return images
