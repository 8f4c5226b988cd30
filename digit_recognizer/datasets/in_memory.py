"""Images and labels that are in memory already: arrays, tensors and DataFrames."""

import re
from typing import Any

import numpy as np

from ..core.errors import UserError
from .arrays import label_text, pixels_of
from .columns import GROUP_NAMES, ID_NAMES, LABEL_NAMES, ROW_NUMBER_NAMES, is_named
from .labels import check_labels, in_order, one_spelling
from .layout import Expected
from .limits import check_total_size
from .tables import ImageRows

_NO_PIXELS = LABEL_NAMES, ID_NAMES, GROUP_NAMES, ROW_NUMBER_NAMES


def as_array(name: str, values: Any) -> np.ndarray:
    try:
        array = np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)
    except (ValueError, TypeError, RuntimeError) as error:
        raise UserError(f"{name}: not one array ({error}). Give rows of one size.") from error
    if not array.ndim or not array.size:
        raise UserError(f"{name}: it has no rows. Give an array, a tensor or a DataFrame.")
    return array


def columns_of(
    name: str, data: Any, expected: Expected
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The pixel values and, of a DataFrame, its other columns as text."""
    if not hasattr(data, "columns"):
        return as_array(name, data), {}
    frame = (data.reset_index() if data.index.name else data).rename(columns=str)
    given = expected.label_column, expected.label_name, expected.group
    pixels = [
        column
        for column in frame.select_dtypes(["number", "bool"])
        if column not in given and not any(is_named(kind, column) for kind in _NO_PIXELS)
    ]
    if len(numbered := [column for column in pixels if re.search(r"\d", column)]) >= 4:
        is_one_series = len({re.sub(r"\d+", "", column) for column in numbered}) == 1
        pixels = list(in_order(numbered)) if is_one_series else numbered
    if len(pixels) < 4 or not frame.columns.is_unique:
        raise UserError(f"{name}: a DataFrame needs a named column of numbers for each pixel.")
    others = frame.drop(columns=pixels).items()
    values = as_array(name, frame[pixels].infer_objects())
    return values, {column: one_spelling(map(str, cells)) for column, cells in others}


def _beside(name: str, values: Any, rows: int) -> np.ndarray:
    if len(array := as_array(name, values)) != rows:
        raise UserError(f"{name}: {len(array):,} for {rows:,} images. Give one for each image.")
    return label_text(array)


def label_rows(labels: Any, rows: int) -> tuple[np.ndarray, tuple[str, ...]]:
    """As text; and their columns' names, where each class has its own."""
    text = _beside("labels", labels, rows)
    return text, tuple(map(str, getattr(labels, "columns", ()))) if text.ndim == 2 else ()


def rows_in_memory(
    name: str, data: Any, expected: Expected, labels: Any = None, groups: Any = None
) -> ImageRows:
    """Labels that are not given are looked for among a DataFrame's columns."""
    values, others = columns_of(name, data, expected)
    check_total_size(name, len(values), values[0].size)
    # A copy, so that the data stays as it was loaded whatever becomes of the caller's array.
    images, names = pixels_of(name, values, expected.shape).copy(), tuple[str, ...]()
    named = [expected.label_column] if expected.label_column else others
    named = [
        n for n in named if n in others and (expected.label_column or is_named(LABEL_NAMES, n))
    ]
    text = others.pop(named[0]) if len(named) == 1 else None
    if labels is not None:
        text, names = label_rows(labels, len(images))
    if groups is not None:
        others["group"] = _beside("groups", groups, len(images))
    if not expected.is_training:  # a test's label column often holds a placeholder
        text = text if text is not None and len(set(text)) > 1 else None
    elif text is None:
        raise UserError(f"{name}: it has no labels. Give labels=, or name one with label_column=.")
    elif text.ndim == 1:
        check_labels("labels", text.tolist(), range(1, len(text) + 1))
    return ImageRows(images, text, others, names)
