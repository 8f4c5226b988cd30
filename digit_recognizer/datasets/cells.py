"""Tables that keep all of an image's pixels in one cell, as FER-2013 does."""

import re
from dataclasses import replace

from .text import TextTable, as_line, is_number

FEWEST_PIXELS = 16


def _values(cell: str) -> list[str]:
    return re.sub(r"[][(),]", " ", cell).split()


def pixel_cell(table: TextTable) -> int | None:
    for column, cell in enumerate(table.head[-1]):
        if len(values := _values(cell)) >= FEWEST_PIXELS and all(map(is_number, values)):
            return column
    return None


def spread_out(table: TextTable) -> TextTable:
    """The same table, with a column for each pixel."""
    if (column := pixel_cell(table)) is None:
        return table
    counts = [len(_values(row[column])) for row in table.head if len(row) > column]
    count = max(counts, key=lambda n: (counts.count(n), n))
    header = table.head[0][column] if counts[0] < FEWEST_PIXELS else None

    def cells(row: list[str]) -> list[str]:
        is_header = row[column] == header
        pixels = [f"pixel{i}" for i in range(count)] if is_header else _values(row[column])
        return [*row[:column], *pixels, *row[column + 1 :]]

    head = [cells(row) for row in table.head if len(row) > column]
    lines = ((line[0], as_line(cells(table.cells(line)), ",")) for line in table.lines)
    return replace(table, separator=",", width=table.width + count - 1, head=head, lines=lines)
