"""Which columns of a table are the pixels, the label and the id."""

import math
import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from ..errors import UserError
from .limits import check_image_size
from .text import TextTable, is_number, natural_order

LABEL_NAMES = {"label", "labels", "class", "target", "digit", "letter", "category", "y"}
ID_NAMES = {"id", "imageid", "rowid", "filename"}
ROW_NUMBER_NAMES = re.compile(r"|index|level\d+|unnamed\d+")


def plain_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


@dataclass(frozen=True)
class Layout:
    """What the first rows tell. Columns are positions from 0."""

    has_header: bool
    names: list[str]
    pixels: list[int]  # in image order
    # Without names, the `spare` columns that are no pixels could be at either end of `pixels`.
    spare: int
    label: int | None


def _is_header(head: list[list[str]]) -> bool:
    first = head[0]
    numbers = [cell for cell in first if is_number(cell)]
    if 2 * len(numbers) < len(first):
        return True
    # pandas names unnamed columns 0, 1, 2 …, and repeated names 0, 0.1, 0.2 …
    counts_up = len(numbers) > 3 and np.all(np.diff([_value(n) for n in numbers[1:-1]]) == 1)
    all_differ = len(set(first)) == len(first) > 16
    return bool(counts_up or (all_differ and "0.1" in first and "0.2" in first))


def _value(cell: str) -> float:
    return float(cell.replace(",", "."))


def _named_column(table: TextTable, names: list[str], wanted: str) -> int:
    found = [i for i, name in enumerate(names) if name.casefold() == wanted.casefold()]
    positions = {"first": 0, "last": len(names) - 1}
    if wanted.casefold() in positions and not found:
        return positions[wanted.casefold()]
    if len(found) != 1:
        raise UserError(
            f"{table.file}: {len(found)} columns are named {wanted!r}. "
            "Give --label-column the name of one column, or `first` or `last`."
        )
    return found[0]


def read_layout(table: TextTable, pixel_count: int | None, label_column: str | None) -> Layout:
    has_header = _is_header(table.head)
    names = table.head[0] if has_header else [str(i) for i in range(table.width)]
    label = None if label_column is None else _named_column(table, names, label_column)

    # Pixel columns share a pattern: pixel#, #x# or a bare number.
    patterns = [re.sub(r"\d+(\.\d+)?", "#", name.casefold()) for name in names]
    if not has_header:
        # A column with no value at all is a trailing separator, not a pixel.
        empty = all(not row[-1] for row in table.head)
        patterns[-1] = "" if empty else patterns[-1]
    pattern, count = Counter(patterns).most_common(1)[0]
    if count < 4 or "#" not in pattern:
        raise UserError(
            f"{table.file}: no pixel columns among {', '.join(names[:6])[:80]}. "
            "Each row should hold one image, in numbered columns such as pixel0, pixel1 …"
        )
    pixels = [i for i, p in enumerate(patterns) if p == pattern and i != label]
    if not any("." in names[i] for i in pixels):
        pixels.sort(key=lambda i: natural_order(names[i].casefold()))
    check_image_size(table.file, len(pixels) - 2)

    wanted = pixel_count or math.isqrt(len(pixels)) ** 2
    spare = len(pixels) - wanted
    if spare < 0 or spare > (2 if pattern == "#" else 0):
        expected = f"{wanted} are expected" if pixel_count else "that is no square image"
        raise UserError(
            f"{table.file}: {len(pixels)} pixel columns, but {expected}. Check that no column "
            "is lost or added, or give the images' size, such as --shape 32x24 or --shape 3x32x32."
        )
    return Layout(has_header, names, pixels, spare, label)


def counts_rows(values: np.ndarray) -> bool:
    """Whether a column is an index: whole numbers, none of them twice."""
    return len(values) > 2 and len(set(values)) == len(values) and all(map(str.isdigit, values))


def looks_like_pixels(values: np.ndarray, neighbour: np.ndarray) -> bool:
    """A corner pixel is nearly always background, or else much like the pixel beside it."""
    distinct, positions, counts = np.unique(values, return_inverse=True, return_counts=True)
    if not all(is_number(cell) and 0 <= _value(cell) <= 255 for cell in distinct):
        return False
    if counts.max() >= 0.95 * len(values):
        return True
    numbers = np.array([_value(cell) for cell in distinct])[positions]
    return bool(neighbour.std() > 0 and np.corrcoef(numbers, neighbour)[0, 1] > 0.6)


def label_and_id(
    table: TextTable, layout: Layout, columns: dict[int, np.ndarray], *, is_training: bool
) -> tuple[int | None, int | None]:
    """Sorts the columns that are no pixels. Row numbers and empty columns are dropped."""
    names = {i: plain_name(layout.names[i]) for i, values in columns.items() if any(values)}
    ids = [i for i, name in names.items() if name in ID_NAMES and i != layout.label]
    labels = [i for i, name in names.items() if name in LABEL_NAMES]
    if layout.label is not None:
        labels = [layout.label] if layout.label in names else []
    elif not labels:
        # A test file's unknown column could be anything, so only an unnamed one is its label.
        labels = [
            i
            for i, name in names.items()
            if i not in ids
            and not ROW_NUMBER_NAMES.fullmatch(name)
            and not counts_rows(columns[i])
            and (is_training or name.isdigit())
        ]
    if len(labels) > 1:
        choices = " and ".join(repr(layout.names[i]) for i in labels[:4])
        raise UserError(
            f"{table.file}: the columns {choices} could each be the label. "
            "Choose one with --label-column."
        )
    return next(iter(labels), None), next(iter(ids), None)
