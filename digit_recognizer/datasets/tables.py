"""A CSV file with one image a row."""

from dataclasses import dataclass, field, replace

import numpy as np

from ..core.errors import UserError
from .columns import read_columns
from .labels import check_labels
from .layout import Expected, find_label, find_pixels
from .pixels import read_rows
from .text import File, text_table


@dataclass(frozen=True)
class ImageRows:
    images: np.ndarray  # uint8, N×C×H×W
    labels: np.ndarray | None = None  # text
    others: dict[str, np.ndarray] = field(default_factory=dict)  # the other columns, by name


def read_table(file: File, expected: Expected) -> tuple[ImageRows, Expected]:
    """The rows, and what they lead one to expect of the test file that goes with them."""
    with text_table(file) as table:
        columns = read_columns(table)
        pixel_columns, shape = find_pixels(file, columns, expected)
        rows = read_rows(table, columns, pixel_columns)
    images = channels_first(rows.pixels.reshape(-1, *shape))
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
    check_labels(file, labels.tolist(), rows.line_numbers, expected.classes, expected.sample_labels)
    end = (0 if label < pixel_columns[0] else -1) if label in columns.numbered else None
    classes = frozenset(labels.tolist())
    of_test = replace(expected, shape=shape, label_name=columns.names[label], label_end=end)
    return ImageRows(images, labels, others), replace(
        of_test, classes=classes, sample_labels=frozenset()
    )


def channels_first(images: np.ndarray) -> np.ndarray:
    if images.ndim == 3:
        return images[:, None]
    if images.shape[3] < images.shape[1]:
        return np.ascontiguousarray(images.transpose(0, 3, 1, 2))
    return images
