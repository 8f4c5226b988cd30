"""What the first row of a table says about its columns."""

import re
from collections import Counter
from dataclasses import dataclass

from ..core.errors import UserError
from .text import TextTable, is_number, mostly_numbers

LABEL_NAMES = re.compile(r"labels?|class|target|digit|letter|category|prediction|y")
ID_NAMES = re.compile(r"(image|img|row|sample|test)?id|filename")
ROW_NUMBER_NAMES = re.compile(r"|index|level\d+|unnamed\d+")
_PERSON = "writer|author|patient|subject|person|participant|user|sender|student|signer|donor"
_ENDING = "(id|no|nr|num|number|name|code)?"
PERSON_NAMES = re.compile(f"({_PERSON}|contributor|photographer){_ENDING}")
GROUP_NAMES = re.compile(
    f"{PERSON_NAMES.pattern}|(group|session|case|study|slide|lesion|video){_ENDING}"
)


def plain_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def is_named(kind: re.Pattern[str], name: str) -> bool:
    return bool(kind.fullmatch(plain_name(name)))


@dataclass(frozen=True)
class Columns:
    has_header: bool
    first_row: list[str]  # as it was before pandas made its cells differ
    names: list[str]  # positions from 0 where there is no header
    numbered: list[int]  # the pixels in image order, and any column that is named like them
    grid: tuple[int, ...]  # the images' size, where names such as 28x28 give it
    top_rows: list[list[str]]  # below any header


def read_columns(table: TextTable) -> Columns:
    first, *below = table.head
    if table.width < 4 or (below and not any(map(mostly_numbers, table.head))):
        raise _no_pixels(table)
    has_row_names = len({row[0] for row in below}) == len(below) > 2
    if has_row_names and len(first) == table.width - 1 and not mostly_numbers(first):
        first = ["", *first]  # R's write.table gives them no header cell
    if len(first) < table.width:
        table.cells(next(table.lines))

    restored = _before_pandas(first, below)
    has_header = _is_header(first, restored, below)
    if has_header and not below:
        raise _no_pixels(table, "a header but no rows")
    names = first if has_header else [str(position) for position in range(table.width)]
    if restored != first and is_named(ROW_NUMBER_NAMES, first[0]):
        names[0] = first[0]
    numbered, grid = pixel_columns(names)
    if len(numbered) < 4:
        raise _no_pixels(table)
    return Columns(has_header, restored, names, numbered, grid, below if has_header else table.head)


def _no_pixels(table: TextTable, problem: str = "not a table of pixels") -> UserError:
    start = table.separator.join(table.head[0])[:60]
    return UserError(
        f"{table.file}: {problem}; it starts {start!r}. Give a CSV file with one "
        "image a row, in numbered columns such as pixel0, pixel1 …"
    )


def _before_pandas(cells: list[str], below: list[list[str]]) -> list[str]:
    """pandas takes a first image for a header, and saves its 0, 0, 0 as 0, 0.1, 0.2."""
    seen: Counter[str] = Counter()
    restored = []
    for cell in cells:
        stem, _, repeat = cell.rpartition(".")
        restored.append(stem if stem and seen[stem] and repeat == str(seen[stem]) else cell)
        seen[restored[-1]] += 1
    repeats = len(cells) - len(set(restored))
    has_fractions = any("." in cell for row in below for cell in row)
    return restored if len(set(cells)) == len(cells) and repeats > 3 * has_fractions else cells


def _is_range(cells: list[str]) -> bool:
    """pandas names columns 0, 1, 2 …, and an unnamed label beside them 0 again."""
    numbers = sorted(int(cell) for cell in cells if cell.isdecimal() and len(cell) < 9)
    counted = [number for number in numbers if number]
    is_whole_row = len(numbers) == sum(map(is_number, cells)) <= len(counted) + 2
    return is_whole_row and len(counted) > 2 and counted == list(range(1, len(counted) + 1))


def _is_header(first: list[str], restored: list[str], below: list[list[str]]) -> bool:
    if not mostly_numbers(restored) or _is_range(restored):
        return True
    # pandas' 0, 0.1, 0.2 … with the label renamed. `y` could be a letter's label instead.
    return len(set(first)) == len(first) and any(
        len(cell) > 1 and is_named(LABEL_NAMES, cell) and all(cell not in row for row in below)
        for cell in first
    )


def pixel_columns(names: list[str]) -> tuple[list[int], tuple[int, ...]]:
    """Pixel columns share a pattern, as pixel#, #x# or # do; or one each, as r#, g# and b#."""
    patterns = ["#" if is_number(name) else re.sub(r"\d+", "#", name.casefold()) for name in names]
    counts = Counter(pattern for pattern in patterns if "#" in pattern)
    most = max(counts.values(), default=0)
    if most < 4:
        kinds = (LABEL_NAMES, ID_NAMES, ROW_NUMBER_NAMES, GROUP_NAMES)
        rest = [i for i, name in enumerate(names) if not any(is_named(k, name) for k in kinds)]
        return (rest if len(rest) >= 64 else []), ()  # fewer are some other kind of table
    shared = {pattern for pattern, count in counts.items() if count == most}
    columns = [i for i, pattern in enumerate(patterns) if pattern in shared]
    places = [tuple(map(int, re.findall(r"\d{1,9}", names[i]))) for i in columns]
    if len(shared) > 1 or len(set(places)) < len(places) or any("." in names[i] for i in columns):
        return columns, ()
    if (flipped := [place[::-1] for place in places]) == sorted(flipped):
        places = flipped  # x0_y0, x1_y0 …: the first number runs along a row
    sizes = [len(set(axis)) for axis in zip(*places, strict=False)]
    ordered = [column for _, column in sorted(zip(places, columns, strict=True))]
    return ordered, tuple(size for size in sizes if size > 1)
