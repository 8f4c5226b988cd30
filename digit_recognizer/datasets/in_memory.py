"""Images and labels that are in memory already: arrays, tensors and DataFrames."""

from pathlib import Path
from typing import Any

import numpy as np

from ..core import CACHE
from ..core.errors import UserError
from ..core.files import write_atomically
from ..core.task import digest
from .arrays import label_text, pixels_of
from .columns import ID_NAMES, LABEL_NAMES, is_named, pixel_columns
from .labels import check_labels, one_spelling
from .layout import Expected
from .limits import check_total_size
from .tables import ImageRows


def as_array(name: str, values: Any) -> np.ndarray:
    if isinstance(values, str | Path):
        raise UserError(f"{name}: give the values themselves, not the name {values}.")
    if hasattr(values, "detach"):
        values = (values.float() if values.is_floating_point() else values).detach().cpu()
    try:
        array = np.asarray(values)
    except (ValueError, TypeError) as error:
        raise UserError(f"{name}: not one array ({error}). Give rows of one size.") from error
    if not array.ndim or not array.size:
        raise UserError(f"{name}: it has no rows. Give an array, a tensor or a DataFrame.")
    return array


def _text(cells: Any) -> np.ndarray:
    return one_spelling("" if cell is None else str(cell) for cell in cells)


def columns_of(
    name: str, data: Any, expected: Expected
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The pixel values and, of a DataFrame, its other columns and its index as text."""
    if hasattr(data, "to_frame"):  # one row of a DataFrame
        data = data.to_frame().T.infer_objects()
    if not hasattr(data, "columns"):
        return as_array(name, data), {}
    frame, given = data.rename(columns=str), (expected.label_column, expected.group)
    names = [column for column in frame.select_dtypes(["number", "bool"]) if column not in given]
    pixels = [names[place] for place in pixel_columns(names)[0]]
    if len(pixels) < 4 or not frame.columns.is_unique:
        raise UserError(f"{name}: a DataFrame needs a named column of numbers for each pixel.")
    index, others = frame.index, dict(frame.drop(columns=pixels).items())
    others = {str(n): index.get_level_values(n) for n in index.names if n is not None} | others
    # Kaggle counts test rows from 1, and pandas from 0.
    is_telling = expected.is_training or index.tolist() != list(range(len(index)))
    has_ids = any(is_named(ID_NAMES, column) for column in others)
    if is_telling and not has_ids and index.is_unique and index.nlevels == 1:
        others["id"] = index
    if (values := as_array(name, frame[pixels])).dtype == object:  # pandas' nullable numbers
        values = frame[pixels].to_numpy(np.float32, na_value=np.nan)
    return values, {column: _text(cells) for column, cells in others.items()}


def _beside(name: str, values: Any, rows: int) -> np.ndarray:
    if len(array := as_array(name, values)) != rows:
        raise UserError(f"{name}: {len(array):,} for {rows:,} images. Give one for each image.")
    return _text(array) if array.dtype == object and array.ndim == 1 else label_text(array)


def as_file(table: Any) -> Path:
    """A DataFrame is saved, and then read as any table is: the run can then name its source."""
    if isinstance(table, str | Path):
        return Path(table)
    if not hasattr(table, "to_csv"):
        raise UserError(f"A {type(table).__name__} is no table. Give a file or a DataFrame.")
    content = table.to_csv(index=table.index.name is not None).encode()
    return write_atomically(CACHE / "tables" / f"{digest(content)}.csv", content)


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
    if expected.label_column:
        named = [column for column in others if column == expected.label_column]
    else:
        named = [column for column in others if is_named(LABEL_NAMES, column)]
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
