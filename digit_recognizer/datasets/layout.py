"""Which columns of a table are the pixels, and which one is the label."""

import math
import random
from dataclasses import dataclass, replace

import numpy as np

from ..core.errors import UserError
from .cells import spread_out
from .columns import (
    GROUP_NAMES,
    ID_NAMES,
    LABEL_NAMES,
    ROW_NUMBER_NAMES,
    Columns,
    is_named,
    plain_name,
)
from .labels import is_index, one_spelling
from .limits import check_image_size, check_total_size
from .text import File, TextTable, text_table, value_of

MOST_SPARE = 3  # columns named like pixels that are none: the label, and an index saved twice
SAMPLE_ROWS = 500


@dataclass(frozen=True)
class Expected:
    """What the flags, the sample submission and the training file say about a table."""

    shape: tuple[int, ...] | None = None  # as stored: C×H×W or H×W×C
    label_column: str | None = None
    group: str | None = None
    sample_labels: frozenset[str] = frozenset()
    sample_columns: tuple[str, ...] = ()  # the sample's, beside its ids
    label_name: str = ""  # another file's name for its labels
    label_end: int | None = None  # 0 or -1: where a training file without names has its labels
    classes: frozenset[str] = frozenset()

    @property
    def is_training(self) -> bool:
        return not self.classes

    def of_test(self) -> Expected:
        """For test rows, before the training rows' classes are known."""
        return replace(self, classes=frozenset("?"))

    def is_group(self, name: str) -> bool:
        return bool(self.group) and name.casefold() == str(self.group).strip().casefold()

    @property
    def chosen_end(self) -> int | None:
        return {"first": 0, "last": -1}.get((self.label_column or "").casefold())


def check_projected_size(table: TextTable, rows_read: int, pixels: int) -> None:
    """Refuses at once what is surely too large, with room for later rows being longer."""
    check_total_size(table.file, int(rows_read / table.share_read()), pixels, slack=1.25)
    check_total_size(table.file, rows_read, pixels)


def find_pixels(
    file: File, columns: Columns, expected: Expected
) -> tuple[list[int], tuple[int, ...]]:
    """The pixel columns in image order, and the shape that they are stored in."""
    pixels, names = columns.numbered, columns.names
    check_image_size(file, len(pixels) - MOST_SPARE)
    shape = expected.shape
    if shape is None and len(columns.grid) in (2, 3) and math.prod(columns.grid) == len(pixels):
        shape = columns.grid
    if shape is None:
        sides = range(math.isqrt(len(pixels)), max(math.isqrt(len(pixels)) - 3, 1), -1)
        shape = (next((s for s in sides if _one_hot_end(columns, s * s)), sides[0]),) * 2
    wanted = math.prod(shape)
    check_image_size(file, wanted)

    if one_hot := _one_hot_end(columns, wanted):
        return [i for i in pixels if i not in one_hot], shape
    chosen = _named(file, names, expected)
    if len(pixels) > wanted:
        pixels = [i for i in pixels if i != chosen and not expected.is_group(names[i])]
    has_label = chosen is not None or any(is_named(LABEL_NAMES, name) for name in names)
    all_are_pixels = "pix" in names[pixels[0]].casefold() and expected.chosen_end is None
    if 0 < len(pixels) - wanted <= MOST_SPARE and not all_are_pixels:
        pixels = _without_ends(file, columns, pixels, wanted, expected, has_label=has_label)
    if len(pixels) != wanted:
        known = f"{wanted} are expected" if expected.shape else "that is no square image"
        fix = "give the images' size, such as --shape 32x24, 3x32x32 or 32x32x3"
        if not expected.is_training:
            fix = "that it belongs with the training file"
        raise UserError(
            f"{file}: {len(pixels)} pixel columns, but {known}. "
            f"Check that no column is lost or added, or {fix}."
        )
    return pixels, shape


def _one_hot_end(columns: Columns, pixels: int) -> list[int]:
    """The spare columns at either end, if each top row has a single 1 among zeros there."""
    spare = len(columns.numbered) - pixels
    for end in (columns.numbered[-spare:], columns.numbered[:spare]) if spare > 1 else ():
        rows = [[value_of(row[i]) for i in end if i < len(row)] for row in columns.top_rows]
        if len(rows) > 2 and all(sorted(row) == [0] * (spare - 1) + [1] for row in rows):
            return end
    return []


def _named(file: File, names: list[str], expected: Expected) -> int | None:
    wanted = expected.label_column
    if wanted is None or expected.chosen_end is not None:
        return None
    found = [i for i, name in enumerate(names) if name.casefold() == wanted.strip().casefold()]
    if len(found) > 1 or (expected.is_training and not found):
        raise UserError(
            f"{file}: {len(found)} columns are named {wanted!r}. "
            "Give --label-column the name of one column, or `first` or `last`."
        )
    return next(iter(found), None)


def _sample(file: File, columns: Columns, wanted: list[int]) -> dict[int, np.ndarray]:
    """Some columns, drawn evenly from all rows: the top of a sorted file holds a single label."""
    draw = random.Random(0).randrange
    rows = {0: [columns.first_row[i] for i in wanted]}
    with text_table(file) as whole:
        table = spread_out(whole)
        _, top = next(table.lines)
        lines = (line for line in table.lines if line[1] != top)
        for count, line in enumerate(lines, 0 if columns.has_header else 1):
            if count % SAMPLE_ROWS == SAMPLE_ROWS - 1:
                check_projected_size(table, count, len(columns.numbered) - MOST_SPARE)
            if (slot := count if count < SAMPLE_ROWS else draw(count + 1)) < SAMPLE_ROWS:
                cells = table.cells(line)
                rows[slot] = [cells[i] for i in wanted]
    return dict(zip(wanted, map(one_spelling, zip(*rows.values(), strict=True)), strict=True))


def _unlike_pixels(cells: np.ndarray, neighbour: np.ndarray) -> float:
    """A share of the rows: a corner pixel is mostly background, or spread like the next one."""
    own, beside = (np.sort([value_of(cell) for cell in column]) for column in (cells, neighbour))
    lowest = -1.5 if (beside < -0.5).any() else -0.5  # pixels may run from -1 to 1
    if np.mean((own > lowest) & (own <= 255)) < 0.9:
        return math.inf
    points = np.hstack([own, beside])
    gaps = np.searchsorted(own, points, "right") - np.searchsorted(beside, points, "right")
    varying = len(cells) - np.unique(cells, return_counts=True)[1].max()
    return min(np.abs(gaps).max(), varying) / len(cells)


def _without_ends(
    file: File,
    columns: Columns,
    pixels: list[int],
    wanted: int,
    expected: Expected,
    *,
    has_label: bool,
) -> list[int]:
    """Takes an index and a label off the ends, by their values, where no name tells them."""
    pixels, reach = list(pixels), len(pixels) - wanted + 1
    sample = _sample(file, columns, pixels[:reach] + pixels[-reach:])

    def oddness(end: int) -> float:
        return _unlike_pixels(sample[pixels[end]], sample[pixels[1 if end == 0 else -2]])

    def counts_rows(end: int) -> bool:
        cells = sample[pixels[end]]
        in_turn = np.all(np.diff([value_of(cell) for cell in cells[:100]]) == 1)
        # In a few rows a pixel's values may all differ too, while the other end is the odd one.
        rival = oddness(-1 - end) if len(pixels) == wanted + 1 else 0
        return is_index(cells) and bool(in_turn or oddness(end) > max(0.6, rival))

    for end in (0, -1):
        while len(pixels) > wanted and counts_rows(end):
            pixels.pop(end)
    if len(pixels) != wanted + 1 or has_label:
        return pixels

    label_end = expected.chosen_end
    if label_end is None:
        clear = [end for end in (0, -1) if oddness(end) > max(0.25, 2 * oddness(-1 - end))]
        label_end = clear[0] if clear else expected.label_end
    if label_end is None:
        raise UserError(
            f"{file}: no column is named as the label, and neither end clearly holds it. Give "
            "--label-column `first`, `last` or its position from 0, or --shape if no end does."
        )
    pixels.pop(label_end)
    return pixels


def find_label(
    file: File, columns: Columns, others: dict[int, np.ndarray], expected: Expected
) -> int | None:
    """The label, among the columns that are no pixels."""
    names = columns.names
    if (chosen := _named(file, names, expected)) in others:
        return chosen
    unexplained = [
        i
        for i, cells in others.items()
        if not is_named(ID_NAMES, names[i])
        and not is_named(ROW_NUMBER_NAMES, names[i])
        and not is_index(cells, expected.classes)
        and not expected.is_group(names[i])
        and plain_name(names[i]) != "usage"
        and any(cells)
    ]
    if expected.chosen_end is not None and expected.is_training and unexplained:
        return unexplained[expected.chosen_end]
    worded = [i for i in others if i not in columns.numbered and plain_name(names[i])]
    found = (
        [i for i in worded if plain_name(names[i]) == plain_name(expected.label_name)]
        or [i for i in worded if plain_name(names[i]) == "label"]
        or [i for i in worded if is_named(LABEL_NAMES, names[i])]
        # A test file's column of another name could be anything, and a constant is no label.
        or [
            i
            for i in unexplained
            if (expected.is_training or i in columns.numbered) and len(set(others[i])) > 1
        ]
    )
    found = [i for i in found if not is_named(GROUP_NAMES, names[i])] or found
    if len(found) > 1:
        choices = " and ".join(repr(names[i]) for i in found[:4])
        raise UserError(
            f"{file}: the columns {choices} could each be the label. "
            "Choose one with --label-column."
        )
    return next(iter(found), None)
