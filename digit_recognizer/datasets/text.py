"""Finding the table in a text file: its separator, its first row and its numbered lines."""

import csv
import gzip
import io
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import IO, cast

from ..errors import UserError

File = Path | zipfile.Path
Line = tuple[int, str]

LONGEST_LINE = 4_000_000
# Rows that a spreadsheet saves for empty cells hold nothing but separators and quotes.
_CONTENT = re.compile(r'[^\s,;|"]')


@contextmanager
def opened(file: File) -> Iterator[IO[bytes]]:
    """The file's bytes, unzipped. Whatever goes wrong while they are read names the file."""
    try:
        with file.open("rb") as stream:
            zipped = file.name.lower().endswith(".gz")
            yield cast(IO[bytes], gzip.GzipFile(fileobj=stream)) if zipped else stream
    except UnicodeDecodeError as error:
        raise UserError(f"{file}: this is not UTF-8 text. Save the table as CSV UTF-8.") from error
    except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile) as error:
        raise UserError(f"{file}: damaged or cut short ({error}). Download it again.") from error
    except OSError as error:
        raise UserError(f"{file}: cannot be read ({error.strerror}). Check the path.") from error


def split(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?", cell))


def canonical(cell: str) -> str:
    """One spelling for a label or id: tools save the whole number 7 as 7.0 or 7.000e+00 too."""
    cell = cell.strip()
    if not cell.isdigit() and is_number(cell):
        value = float(cell.replace(",", "."))
        if value.is_integer() and abs(value) < 2**53:
            return str(int(value))
    return cell


def natural_order(name: str) -> list[tuple[int, int | str]]:
    """A sort key that puts 2 before 10, and pixel2 before pixel10."""
    parts = re.split(r"(\d+)", name)
    return [(0, int(part)) if part.isdecimal() else (1, part) for part in parts]


@dataclass(frozen=True)
class TextTable:
    file: File
    separator: str
    head: list[list[str]]  # the cells of the first rows, a header included
    lines: Iterator[Line]  # from the first of those rows on

    @property
    def width(self) -> int:
        return len(self.head[0])

    def cells(self, line: Line) -> list[str]:
        number, text = line
        cells = split(text, self.separator)
        if len(cells) != self.width:
            hint = "The file may be cut short; download it again"
            if len(cells) > self.width:
                hint = "Two rows may have run together; mend that line"
            raise UserError(
                f"{self.file}, line {number}: {len(cells)} values where the first row has "
                f"{self.width}. {hint}."
            )
        return cells


@contextmanager
def text_table(file: File) -> Iterator[TextTable]:
    with opened(file) as stream, io.TextIOWrapper(stream, encoding="utf-8-sig") as text:
        raw = iter(lambda: text.readline(LONGEST_LINE), "")
        lines = ((n, line.strip(" \n")) for n, line in enumerate(raw, 1) if _CONTENT.search(line))
        top = list(islice(lines, 40))
        if not top:
            raise UserError(f"{file}: the file is empty. Download or save it again.")
        try:
            separator, first = _locate(file, top)
            head = [split(line, separator) for _, line in top[first:]]
            yield TextTable(file, separator, head, chain(top[first:], lines))
        except csv.Error as error:
            raise UserError(f"{file}: not a table ({error}). Save it as CSV.") from error


def _locate(file: File, top: list[Line]) -> tuple[str, int]:
    """The separator, and how many of the top lines are titles or notes above the table."""

    def usual_width(separator: str) -> int:
        widths = Counter(len(split(line, separator)) for _, line in top)
        return max(widths, key=lambda width: (widths[width], width))

    # Decimal commas and spaces after a separator also cut a line, so these two come last.
    separator = next((s for s in ";\t|, " if usual_width(s) > 1), None)
    if separator is None or any("\0" in line or len(line) >= LONGEST_LINE for _, line in top):
        raise UserError(
            f"{file}: not a table; it starts {top[0][1][:40]!r}. "
            "Give a CSV file with one row for each image."
        )
    width = usual_width(separator)
    for first, (_, line) in enumerate(top):
        cells = split(line, separator)
        filled = [cell for cell in cells if cell]
        # A short row of numbers is damaged data: keep it, so that it is reported and not dropped.
        is_data = len(filled) > 1 and all(map(is_number, filled[1:]))
        fills_the_table = 2 * len(filled) > width and (width > 8 or len(cells) == width)
        if is_data or fills_the_table:
            return separator, first
    return separator, 0
