"""A CSV file with one image a row, read in blocks so that memory stays near one byte a pixel."""

import math
from dataclasses import dataclass
from itertools import groupby, islice
from pathlib import Path

import numpy as np

from ..errors import UserError
from .columns import Layout, counts_rows, label_and_id, looks_like_pixels, read_layout
from .limits import check_total_size
from .text import File, Line, TextTable, canonical, is_number, text_table

VALUES_A_BLOCK = 2_000_000


@dataclass(frozen=True)
class ImageRows:
    images: np.ndarray  # uint8, N×C×H×W
    labels: np.ndarray | None = None  # text
    ids: np.ndarray | None = None  # text
    id_name: str = ""


def read_table(
    file: File, *, shape: tuple[int, ...] | None, label_column: str | None, is_training: bool
) -> ImageRows:
    with text_table(file) as table:
        layout = read_layout(table, math.prod(shape) if shape else None, label_column)
        if layout.has_header:
            next(table.lines)
        pixels, columns, line_numbers = _read_rows(table, layout)

    pixels = _add_edge_pixels(table, layout, pixels, columns)
    label, identifier = label_and_id(table, layout, columns, is_training=is_training)
    if is_training and label is None:
        raise UserError(
            f"{file}: there is no label column. Is this the test file? "
            "If it does hold labels, name their column with --label-column."
        )
    if label is not None:
        missing = np.isin(np.char.lower(columns[label]), ["", "nan", "n/a", "#n/a", "null"])
        if missing.any() and is_training:
            raise UserError(
                f"{file}, line {line_numbers[missing.argmax()]}: the label is missing. "
                "Fill it in or remove the row."
            )
        label = None if missing.any() else label

    side = math.isqrt(pixels.shape[1])
    return ImageRows(
        _as_bytes(pixels).reshape(-1, *(shape or (1, side, side))),
        None if label is None else columns[label],
        None if identifier is None else columns[identifier],
        "" if identifier is None else layout.names[identifier],
    )


def _read_rows(
    table: TextTable, layout: Layout
) -> tuple[np.ndarray, dict[int, np.ndarray], list[int]]:
    """The columns that are surely pixels, each other column as text, and the rows' line numbers."""
    sure = layout.pixels[layout.spare : len(layout.pixels) - layout.spare]
    order = np.argsort(np.argsort(sure))
    is_pixel = np.isin(np.arange(table.width), sure)
    blocks, texts, line_numbers = [], [], []
    while lines := list(islice(table.lines, VALUES_A_BLOCK // table.width + 1)):
        line_numbers += [number for number, _ in lines]
        if not blocks and isinstance(table.file, Path) and table.file.suffix.lower() != ".gz":
            # Refuse at once what is surely too large, even if later rows are twice as long.
            row_bytes = sum(len(text) for _, text in lines) / len(lines)
            rows = int(table.file.stat().st_size / row_bytes)
            check_total_size(table.file, rows, len(sure), slack=2)
        check_total_size(table.file, len(line_numbers), len(sure))
        numbers, text = _parse_block(table, layout, lines, is_pixel)
        blocks.append(numbers if sure == sorted(sure) else numbers[:, order])
        texts.append(text)
    if not blocks:
        raise UserError(f"{table.file}: a header but no rows. Download or save the file again.")
    columns = {
        int(position): np.array([canonical(cell) for cell in cells])
        for position, cells in zip(np.flatnonzero(~is_pixel), np.vstack(texts).T, strict=True)
    }
    return np.vstack(blocks), columns, line_numbers


def _parse_block(
    table: TextTable, layout: Layout, lines: list[Line], is_pixel: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    runs = [(pixel, len(list(run))) for pixel, run in groupby(is_pixel)]
    texts = [text if table.separator == "," else text.replace(",", ".") for _, text in lines]
    # Whole numbers are the usual case, and parse three times faster than floats.
    for number_type in (np.int16, np.float32):
        row_type = [
            (f"run{i}", number_type if pixel else object, (length,))
            for i, (pixel, length) in enumerate(runs)
        ]
        delimiter = None if table.separator == " " else table.separator
        try:
            rows = np.loadtxt(
                texts, row_type, comments=None, delimiter=delimiter, quotechar='"', ndmin=1
            )
        except ValueError:
            continue
        numbers = np.hstack([rows[name] for name, kind, _ in row_type if kind is not object])
        if len(rows) == len(lines) and numbers.min() >= 0 and numbers.max() <= 255:
            others = [rows[name] for name, kind, _ in row_type if kind is object]
            whole = numbers.astype(np.uint8)
            is_whole = number_type is np.int16 or np.array_equal(whole, numbers)
            return whole if is_whole else numbers, np.hstack([np.empty((len(rows), 0)), *others])
    raise _first_fault(table, layout, lines, is_pixel)


def _first_fault(
    table: TextTable, layout: Layout, lines: list[Line], is_pixel: np.ndarray
) -> UserError:
    for line in lines:
        for position, cell in enumerate(table.cells(line)):
            if not is_pixel[position] or (cell.isdecimal() and int(cell) <= 255):
                continue
            if not is_number(cell) or not 0 <= float(cell.replace(",", ".")) <= 255:
                column = layout.names[position] if layout.has_header else position + 1
                found = repr(cell[:20]) if cell else "an empty cell"
                return UserError(
                    f"{table.file}, line {line[0]}, column {column}: {found} is no pixel value. "
                    "Pixels are numbers from 0 to 255, or from 0 to 1; mend or remove the row."
                )
    return UserError(
        f"{table.file}, lines {lines[0][0]} to {lines[-1][0]}: the quotes or numbers cannot be "
        "read. Save the table again as plain CSV."
    )


def _add_edge_pixels(
    table: TextTable, layout: Layout, pixels: np.ndarray, columns: dict[int, np.ndarray]
) -> np.ndarray:
    """In a table without names, moves the edge columns that are pixels out of `columns`."""
    spare = layout.spare
    if not spare:
        return pixels
    left, right = layout.pixels[:spare], layout.pixels[-spare:]

    def is_pixel(column: int) -> bool:
        neighbour = pixels[:, 0 if column in left else -1]
        return not counts_rows(columns[column]) and looks_like_pixels(columns[column], neighbour)

    # Each choice takes `lead` columns off the left end and the rest off the right.
    choices = [(left[lead:], right[:lead]) for lead in range(spare + 1)]
    fitting = [(a, b) for a, b in choices if all(map(is_pixel, a + b))]
    if len(fitting) != 1:
        raise UserError(
            f"{table.file}: the columns have no names, and either end could hold the label. "
            "Give --label-column first or --label-column last."
        )
    before, after = (
        [np.char.replace(columns.pop(column), ",", ".").astype(np.float32) for column in side]
        for side in fitting[0]
    )
    if pixels.dtype == np.uint8 and all(np.all(edge % 1 == 0) for edge in before + after):
        before, after = ([edge.astype(np.uint8) for edge in side] for side in (before, after))
    return np.column_stack([*before, pixels, *after])


def _as_bytes(pixels: np.ndarray) -> np.ndarray:
    if pixels.max() <= 1:
        pixels *= 255
    return pixels if pixels.dtype == np.uint8 else pixels.round(out=pixels).astype(np.uint8)
