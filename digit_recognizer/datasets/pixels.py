"""A table's lines to bytes, a block at a time, so that memory stays near one byte a pixel."""

import csv
import io
import logging
import struct
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, groupby, islice
from operator import itemgetter

import numpy as np

from ..errors import UserError
from .columns import Columns
from .labels import one_spelling
from .layout import check_projected_size
from .text import Line, TextTable, value_of

VALUES_A_BLOCK = 500_000
ROUNDING = 1e-3  # how far arithmetic may have pushed a pixel past either end of its range

Parsed = tuple[np.ndarray, np.ndarray]  # the pixels as numbers, and the other cells as text


@dataclass(frozen=True)
class Rows:
    pixels: np.ndarray  # uint8, a row an image
    others: dict[int, np.ndarray]  # each column that is no pixel, as text
    line_numbers: list[int]


def read_rows(table: TextTable, columns: Columns, pixel_columns: list[int]) -> Rows:
    is_pixel = np.isin(np.arange(table.width), pixel_columns)
    order = np.argsort(np.argsort(pixel_columns))
    in_order = pixel_columns == sorted(pixel_columns)
    content, texts, peaks, line_numbers = bytearray(), [], [], []
    lines = _image_lines(table, columns)
    while block := list(islice(lines, VALUES_A_BLOCK // table.width + 1)):
        line_numbers += [number for number, _ in block]
        check_projected_size(table, len(line_numbers), len(pixel_columns))
        values, text = _parse(table, block, is_pixel)
        _check_range(table, columns, block, values, is_pixel)
        peaks.append(values.max(1))
        content += _as_bytes(values if in_order else values[:, order], peaks[-1]).tobytes()
        texts.append(text)
        last_line = block[-1][1]
    if not line_numbers:
        raise UserError(f"{table.file}: a header but no rows. Download or save the file again.")
    if not last_line.endswith(("\n", f"{table.separator}0")):
        logging.getLogger(__name__).warning(
            f"{table.file}, line {line_numbers[-1]}: the file stops without a line end. If it was "
            "cut short, its last value is wrong and rows are missing: download it again."
        )
    pixels = np.frombuffer(content, np.uint8).reshape(len(line_numbers), -1)
    _settle_scale(table, pixels, np.hstack(peaks), line_numbers)
    others = zip(np.flatnonzero(~is_pixel).tolist(), np.vstack(texts).T, strict=True)
    return Rows(pixels, {i: one_spelling(cells) for i, cells in others}, line_numbers)


def _image_lines(table: TextTable, columns: Columns) -> Iterator[Line]:
    number, first = next(table.lines)
    if columns.has_header:
        # Files that were joined end to end repeat their header.
        return (line for line in table.lines if line[1] != first)
    if columns.first_row != table.head[0]:
        restored = io.StringIO()
        writer = csv.writer(restored, delimiter=table.separator, lineterminator="\n")
        writer.writerow(columns.first_row)
        first = restored.getvalue()
    return chain([(number, first)], table.lines)


def _parse(table: TextTable, block: list[Line], is_pixel: np.ndarray) -> Parsed:
    """By the fastest way that fits. What is no number becomes NaN."""
    if parsed := _by_numpy(table, block, is_pixel, np.int16):
        return parsed
    # Floats that once were bytes have 256 spellings, and looking up is twice as fast as parsing.
    top = block[: 10_000 // table.width + 1]
    is_continuous = len({cell for _, text in top for cell in text.split(table.separator)}) > 1000
    if is_continuous and (parsed := _by_numpy(table, block, is_pixel, np.float32)):
        return parsed
    return _by_look_up(table, block, is_pixel)


def _by_numpy(
    table: TextTable, block: list[Line], is_pixel: np.ndarray, number_type: type
) -> Parsed | None:
    separator, texts = table.separator, [text for _, text in block]
    trailing = 0 if separator == " " else texts[0].count(separator) + 1 - table.width
    if trailing > 0:
        texts = [text.removesuffix(separator * trailing + "\n") for text in texts]
    row_type = [
        (f"run{i}", number_type if pixel else object, (len(list(run)),))
        for i, (pixel, run) in enumerate(groupby(is_pixel))
    ]
    delimiter = None if separator == " " else separator
    # 255.0 passes for a whole number once its tail is white space. Text cells get theirs back.
    tail = "\f\f" if number_type is np.int16 and delimiter and ".0" in texts[0] else ""
    lines = (text.replace(".0", tail) for text in texts) if tail else texts
    try:
        # Older versions of NumPy read 0.5 as the whole number 0, and only warn.
        with warnings.catch_warnings(action="error", category=DeprecationWarning):
            rows = np.loadtxt(
                lines, row_type, comments=None, delimiter=delimiter, quotechar='"', ndmin=1
            )
    except (ValueError, DeprecationWarning):
        return None
    values = np.hstack([rows[name] for name, kind, _ in row_type if kind is not object])
    others = [rows[name] for name, kind, _ in row_type if kind is object]
    cells = np.hstack([np.empty((len(rows), 0), object), *others])
    if tail:
        cells.flat[:] = [cell.replace(tail, ".0") for cell in cells.flat]
    # NumPy joins lines at an open quote, and takes a quote after a space for text.
    is_regular = len(rows) == len(block) and not any(c.startswith(' "') for c in cells.flat)
    return (values, cells) if is_regular else None


class _Values(dict[str, float]):
    def __missing__(self, cell: str) -> float:
        # Capped to fit a float32; it stays out of range all the same.
        return self.setdefault(cell, max(min(value_of(cell.strip()), 1e9), -1e9))


def _by_look_up(table: TextTable, block: list[Line], is_pixel: np.ndarray) -> Parsed:
    other_columns = np.flatnonzero(~is_pixel).tolist()
    pack, known = struct.Struct(f"{is_pixel.sum()}f").pack, _Values()
    values, others = bytearray(), []
    for line in block:
        cells = line[1].split(table.separator)
        if len(cells) != table.width or '"' in line[1] or table.separator == " ":
            cells = table.cells(line)
        others.append([cells.pop(i) for i in reversed(other_columns)][::-1])
        values += pack(*itemgetter(*cells)(known))
    return np.frombuffer(values, np.float32).reshape(len(block), -1), np.array(others, object)


def _check_range(
    table: TextTable, columns: Columns, block: list[Line], values: np.ndarray, is_pixel: np.ndarray
) -> None:
    if values.min() >= -ROUNDING and values.max() <= 255 + ROUNDING:
        return
    is_wrong = ~((values >= -ROUNDING) & (values <= 255 + ROUNDING))
    row, pixel = np.argwhere(is_wrong)[0]
    position = np.flatnonzero(is_pixel)[pixel]
    cell = table.cells(block[row])[position]
    fix = "mend or remove the row" if cell else "mend the row, or download a cut file again"
    if np.mean(values.min(1) < 0) > 0.5:
        fix = "these look standardised, which cannot be undone: save the pixels as they were before"
    elif np.mean(values.max(1) > 256) > 0.5:
        fix = "scale them all to one of these ranges"
    raise UserError(
        f"{table.file}, line {block[row][0]}, column "
        f"{columns.names[position] if columns.has_header else position + 1}: "
        f"{repr(cell[:24]) if cell else 'an empty cell'} is no pixel value. "
        f"Pixels are numbers from 0 to 255, or from 0 to 1; {fix}."
    )


def _as_bytes(values: np.ndarray, peaks: np.ndarray) -> np.ndarray:
    """Stretches each image that stays within 0 to 1; _settle_scale then judges the whole file."""
    values[peaks <= 1 + ROUNDING] *= 255
    return (values.round() if values.dtype.kind == "f" else values).astype(np.uint8)


def _settle_scale(
    table: TextTable, pixels: np.ndarray, peaks: np.ndarray, line_numbers: list[int]
) -> None:
    bright = np.flatnonzero(peaks > 1 + ROUNDING)
    dim = np.flatnonzero((peaks > 0) & (peaks <= 1 + ROUNDING))
    if not len(bright) or not len(dim):
        return
    if len(dim) >= len(bright):
        row, problem = bright[0], f"a pixel of {peaks[bright[0]]:g}, where other rows end at 1"
    elif len(shaded := dim[(pixels[dim] % 255).any(1)]):
        row, problem = shaded[0], "pixels from 0 to 1, where other rows go up to 255"
    else:
        pixels[dim] //= 255  # all but blank images, in a file from 0 to 255
        return
    raise UserError(
        f"{table.file}, line {line_numbers[row]}: {problem}. "
        "Put all rows on one scale, 0 to 255 or 0 to 1, or remove the row."
    )
