"""A table's lines to bytes, a block at a time, so that memory stays near one byte a pixel."""

import csv
import io
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import batched, chain
from operator import itemgetter

import numpy as np

from ..core.errors import UserError
from ..core.memory import keep_freed_memory
from ..core.progress import note
from .columns import Columns
from .labels import one_spelling
from .layout import check_projected_size
from .limits import THREADS
from .text import Line, TextTable, as_line, split, value_of

VALUES_A_BLOCK = 200_000
ROUNDING = 1e-3  # how far arithmetic may have pushed a pixel past either end of its range


@dataclass(frozen=True)
class Rows:
    pixels: np.ndarray  # uint8, a row an image
    others: dict[int, np.ndarray]  # each column that is no pixel, as text
    line_numbers: list[int]


def read_rows(table: TextTable, columns: Columns, pixel_columns: list[int]) -> Rows:
    other_columns = sorted(set(range(table.width)) - set(pixel_columns))
    is_signed = _runs_from_minus_one(columns, pixel_columns)
    line_numbers: list[int] = []
    last_line = ""

    def blocks() -> Iterator[Sequence[Line]]:
        nonlocal last_line
        size = VALUES_A_BLOCK // table.width + 1
        for block in batched(_image_lines(table, columns), size, strict=False):
            line_numbers.extend(number for number, _ in block)
            check_projected_size(table, len(line_numbers), len(pixel_columns))
            last_line = block[-1][1]
            yield block

    def parse(block: Sequence[Line]) -> tuple[np.ndarray, np.ndarray, list[list[str]]]:
        with np.errstate(over="ignore"):  # what is too large is named next
            values, others = _parse(table, block, pixel_columns, other_columns)
        if is_signed:
            values = np.where(values > 1 + ROUNDING, np.nan, (values + 1) / 2)
        _check_range(table, columns, block, values, pixel_columns)
        # Each image within 0 to 1 is stretched; _settle_scale then judges the whole file.
        values[(peak := values.max(1)) <= 1 + ROUNDING] *= 255
        return values.round().astype(np.uint8), peak, others

    keep_freed_memory()
    content, texts, peaks = bytearray(), [], []
    with ThreadPoolExecutor(THREADS) as threads:
        for pixels, peak, others in threads.map(parse, blocks(), buffersize=THREADS):
            content += pixels.data
            peaks.append(peak)
            texts += others
    if not line_numbers:
        raise UserError(f"{table.file}: a header but no rows. Download or save the file again.")
    if not last_line.endswith(("\n", f"{table.separator}0")):
        note(
            f"{table.file}, line {line_numbers[-1]}: the file stops without a line end. If it was "
            "cut short, its last value is wrong and rows are missing: download it again."
        )
    pixels = np.frombuffer(content, np.uint8).reshape(len(line_numbers), -1)
    _settle_scale(table, pixels, np.hstack(peaks), line_numbers)
    by_column = zip(other_columns, zip(*texts, strict=True), strict=True)
    return Rows(pixels, {i: one_spelling(cells) for i, cells in by_column}, line_numbers)


def _runs_from_minus_one(columns: Columns, pixels: list[int]) -> bool:
    """By the top rows. Standardised pixels are negative too, but go past 1."""
    rows = [row for row in columns.top_rows if len(row) > max(pixels)]
    signed = [row for row in rows if any(row[i].startswith("-") for i in pixels)]
    values = np.array([[value_of(row[i]) for i in pixels] for row in signed])
    is_signed = 2 * len(signed) > len(rows) and not (np.abs(values) > 1 + ROUNDING).any()
    return is_signed and bool((values < -0.5).any())


def _image_lines(table: TextTable, columns: Columns) -> Iterator[Line]:
    number, first = next(table.lines)
    if columns.has_header:
        # Files that were joined end to end repeat their header.
        return (line for line in table.lines if line[1] != first)
    if columns.first_row != table.head[0]:
        first = as_line(columns.first_row, table.separator)
    return chain([(number, first)], table.lines)


def _parse(
    table: TextTable, block: Sequence[Line], pixels: list[int], others: list[int]
) -> tuple[np.ndarray, list[list[str]]]:
    """The pixels, with NaN for what is no number, and the other cells.

    pandas gets the pixels as one long column: it pays for each column, and an image has thousands.
    """
    import pandas as pd

    separator, runs, cells = table.separator, [], []
    is_one_run = separator != " " and pixels == list(range(pixels[0], pixels[-1] + 1))
    for number, text in block:
        text_only = text.rstrip(f"{separator}\n")
        if is_one_run and text_only.count(separator) == table.width - 1:
            *before, run = text_only.split(separator, pixels[0])
            run, *after = run.rsplit(separator, len(others) - len(before))
            beside = split(separator.join(before + after), separator) if others else []
            are_quotes_beside = '"' not in run and "".join(before + after).count('"') % 2 == 0
            if are_quotes_beside and len(beside) == len(others):
                runs.append(run)
                cells.append(beside)
                continue
        row = table.cells((number, text))
        runs.append("\n".join(itemgetter(*pixels)(row)).replace(",", ".").replace(separator, "?"))
        cells.append([row[i] for i in others])
    one_a_line = bytes.maketrans(f",{separator}".encode(), b".\n")  # and no decimal commas
    column = "\n".join([*runs, ""]).encode().translate(one_a_line)
    options = {"na_filter": False, "skip_blank_lines": False, "quoting": csv.QUOTE_NONE}
    try:
        values = pd.read_csv(
            io.BytesIO(column), names=["pixel"], dtype=np.float32, low_memory=False, **options
        )
    except ValueError:
        words = pd.Series(column.decode().split("\n")[:-1])
        values = pd.to_numeric(words, errors="coerce").clip(-1, 256)
    return np.array(values, np.float32).reshape(len(block), -1), cells


def _check_range(
    table: TextTable, columns: Columns, block: Sequence[Line], values: np.ndarray, pixels: list[int]
) -> None:
    if values.min() >= -ROUNDING and values.max() <= 255 + ROUNDING:
        return
    is_wrong = ~((values >= -ROUNDING) & (values <= 255 + ROUNDING))
    row, pixel = np.argwhere(is_wrong)[0].tolist()
    position = pixels[pixel]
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
        f"Pixels are numbers from 0 to 255, from 0 to 1 or from -1 to 1; {fix}."
    )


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
