"""Finding the table in a text file, and reading and writing tables with pandas."""

import bz2
import csv
import gzip
import io
import lzma
import re
import unicodedata
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import numpy as np

from ..core.errors import UserError
from .limits import LONGEST_LINE

File = Path | zipfile.Path
Line = tuple[int, str]

UNPACKERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
# Rows that a spreadsheet saves for empty cells hold nothing but separators and quotes.
_CONTENT = re.compile(r'[^\s,;|"]')
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")


def size_and_version(file: File) -> tuple[int, int]:
    if isinstance(file, Path):
        return file.stat().st_size, file.stat().st_mtime_ns
    entry = file.root.getinfo(file.at)
    return entry.file_size, entry.CRC


def stand_in(start: bytes) -> str:
    """What a download left in place of the data, judging by its first bytes; or nothing."""
    if start.startswith(b"version https://git-lfs"):
        return "a Git LFS pointer, not the data itself. Run `git lfs pull` in its repository."
    if re.match(rb"(\xef\xbb\xbf)?\s*<(!doctype html|html|head|\?xml|!--)", start, re.I):
        return "a web page, not the data. Download it again, logged in and from a direct link."
    return ""


@contextmanager
def opened(file: File) -> Iterator[tuple[IO[bytes], Callable[[], float]]]:
    """The unpacked bytes, and the share of the file read so far. Failures name the file."""
    unpack = UNPACKERS.get(Path(file.name).suffix.lower(), lambda stream: stream)
    try:
        with file.open("rb") as stored, unpack(stored) as stream:
            size, _ = size_and_version(file)
            start = stored.peek(200)  # type: ignore[attr-defined]
            if stream is stored and start.startswith(b"\x1f\x8b"):
                raise UserError(f"{file}: still packed, but its name has lost the .gz. Add it.")
            if what := stand_in(start):
                raise UserError(f"{file}: {what}")
            yield stream, lambda: stored.tell() / size
    except UnicodeDecodeError as error:
        raise UserError(f"{file}: this is not UTF-8 text. Save the table as CSV UTF-8.") from error
    except (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile, zipfile.BadZipFile) as error:
        raise UserError(f"{file}: damaged or cut short ({error}). Download it again.") from error
    except RuntimeError as error:  # how zipfile meets a password, or a method that it lacks
        raise UserError(f"{file}: cannot be unpacked here ({error}). Unzip it first.") from error
    except OSError as error:
        cause = error.strerror or error
        raise UserError(f"{file}: cannot be read ({cause}). Check the file and path.") from error


def split(line: str, separator: str) -> list[str]:
    if '"' not in line:
        return line.split() if separator == " " else list(map(str.strip, line.split(separator)))
    try:
        cells = next(csv.reader([line.strip(" \n")], delimiter=separator, skipinitialspace=True))
    except csv.Error:  # a long line cut at the wrong separator is one overlong cell
        return [line]
    return list(map(str.strip, cells))


def as_line(cells: list[str], separator: str) -> str:
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n").writerow(cells)
    return text.getvalue()


def is_number(cell: str) -> bool:
    return cell.isdecimal() or bool(_NUMBER.fullmatch(cell))


def value_of(cell: str) -> float:
    """NaN for what is no number."""
    return float(cell.replace(",", ".") if is_number(cell) else "nan")


def mostly_numbers(cells: list[str]) -> bool:
    return 2 * sum(map(is_number, cells)) > len(cells)


def canonical(cell: str) -> str:
    """One spelling for a label or id: tools save the whole number 7 as 7.0 or 7.000e+00 too."""
    cell = cell.strip()
    if cell.isdecimal():
        return unicodedata.normalize("NFKC", cell)  # full-width digits
    value = value_of(cell)
    is_whole = value.is_integer() and abs(value) < 2**53
    return str(int(value)) if is_whole and re.search("[.,eE]", cell) else cell


@dataclass(frozen=True)
class TextTable:
    file: File
    separator: str
    width: int  # without the empty columns that trailing separators make
    head: list[list[str]]  # the cells of the first rows, a header included
    lines: Iterator[Line]  # from the first of those rows on, with their line ends
    share_read: Callable[[], float]

    def cells(self, line: Line) -> list[str]:
        number, text = line
        cells = split(text, self.separator)
        if len(cells) < self.width or any(cells[self.width :]):
            hint = "The file may be cut short; download it again, or mend that line"
            if len(cells) > self.width:
                hint = "Mend that line: rows may have run together, or a value lacks its quotes"
            raise UserError(
                f"{self.file}, line {number}: {len(cells)} values where other rows have "
                f"{self.width}. {hint}."
            )
        return cells[: self.width]

    def text_rows(self, header_row: int | None) -> tuple[np.ndarray, np.ndarray]:
        """The line numbers and the cells of the rows below the header."""
        import pandas as pd

        lines = list(islice(self.lines, header_row or 0, None))
        for number, text in lines:  # pandas would fill a short row, or join two at an open quote
            if text.count(self.separator) != self.width - 1 or '"' in text:
                self.cells((number, text))
        try:
            cells = pd.read_csv(
                io.StringIO("".join(text for _, text in lines)),
                sep=r"\s+" if self.separator == " " else self.separator,
                header=None,
                usecols=range(self.width),
                dtype=object,
                na_filter=False,
                skipinitialspace=True,
            ).to_numpy(str)
        except ValueError:
            cells = np.empty(0)
        if len(cells) != len(lines):
            number = next((n for n, text in lines if text.count('"') % 2), lines[0][0])
            raise UserError(f"{self.file}, line {number}: a quote is not closed. Mend that line.")
        cells = np.char.strip(cells)
        # Files that were joined end to end repeat their header.
        is_row = (cells != cells[0]).any(1) | (header_row is None)
        if not is_row.any():
            raise UserError(f"{self.file}: a header but no rows. Download or save the file again.")
        return np.array([number for number, _ in lines])[is_row], cells[is_row]


@contextmanager
def text_table(file: File, fewest_columns: int = 2) -> Iterator[TextTable]:
    with opened(file) as (stream, share_read), io.TextIOWrapper(stream, "utf-8-sig") as text:
        lines = _lines(file, text)
        top = list(islice(lines, 30))
        if not top:
            raise UserError(f"{file}: the file is empty. Download or save it again.")
        # numpy.savetxt writes its header as a comment.
        top = [(number, re.sub(r"^# (?![,;\d])", "", line)) for number, line in top]
        separator, rows = _separate(file, [line for _, line in top], fewest_columns)
        first = _first_row(rows)
        head = rows[first:]
        width = _usual(map(_filled_width, head))
        # A column can have a name and no values, as the labels of a test file do.
        width = max(width, min(_filled_width(head[0]), _usual(map(len, head))))
        head = [row[:width] for row in head]
        yield TextTable(file, separator, width, head, chain(top[first:], lines), share_read)


def _lines(file: File, text: IO[str]) -> Iterator[Line]:
    for number, line in enumerate(iter(lambda: text.readline(LONGEST_LINE), ""), 1):
        if "\0" in line:
            raise UserError(
                f"{file}, line {number}: binary data, not a table. "
                "Download the file again, or save it as CSV UTF-8."
            )
        if len(line) >= LONGEST_LINE:
            raise UserError(
                f"{file}, line {number}: longer than the limit of {LONGEST_LINE:,} characters. "
                "Give a CSV file with one small image a row."
            )
        if _CONTENT.search(line) and not line.startswith("```"):
            yield number, line.removeprefix("\ufeff")  # joined files keep each part's mark


def _usual(widths: Iterable[int]) -> int:
    """The width that holds the most cells, so that notes cannot outvote a short table."""
    counts = Counter(widths)
    return max(counts, key=lambda width: (counts[width] * width, width))


def _filled_width(cells: list[str]) -> int:
    return next((i for i in range(len(cells), 0, -1) if cells[i - 1]), 0)


def _separate(file: File, lines: list[str], fewest: int) -> tuple[str, list[list[str]]]:
    rows = {separator: [split(line, separator) for line in lines] for separator in ";\t|,"}
    widths = {separator: _usual(map(len, cells)) for separator, cells in rows.items()}
    # Decimal commas cut a line as often as its separator does, so commas come last.
    for separator, width in widths.items():
        if width > 1 and 2 * width > max(widths.values()):
            return separator, rows[separator]
    spaced = [split(line, " ") for line in lines]
    if fewest == 1 and (len(spaced[0]) == 1 or len(set(map(len, spaced))) > 1):
        return ",", rows[","]  # one column, whose labels may hold spaces
    if _usual(map(len, spaced)) < 2:
        raise UserError(
            f"{file}: not a table of several columns; it starts {lines[0].strip()[:40]!r}. "
            "Check that no column is lost, and save it as CSV."
        )
    return " ", spaced


def _first_row(rows: list[list[str]]) -> int:
    """How many of the top lines are titles or notes above the table."""
    width = _usual(map(_filled_width, rows))
    for first, (cells, below) in enumerate(zip(rows, [*rows[1:], []], strict=True)):
        filled = [cell for cell in cells if cell]
        # A short row of numbers is damaged data: keep it, so that it is reported and not dropped.
        if len(filled) > 1 and mostly_numbers(filled):
            return first
        if width <= 8:
            has_index = (
                len(cells) == width == 2 and not cells[0] and bool(below) and is_number(below[0])
            )
            if (len(filled) > 1 and len(cells) >= width) or has_index:  # pandas gives that no name
                return first
        elif 2 * len(filled) > width:
            names_groups = len(set(cells)) < len(set(below)) and not mostly_numbers(below)
            if not names_groups:
                return first
    return 0


def csv_bytes(columns: Mapping[str, Any], header: Sequence[str] | None = None) -> bytes:
    """Every value exactly as it is, for programs to read."""
    import pandas as pd

    table = pd.DataFrame(columns)
    return table.to_csv(index=False, header=list(header or columns), lineterminator="\n").encode()


def spreadsheet_text(cell: str) -> str:
    """A user's label or id, marked as text if a spreadsheet would run it as a formula."""
    is_formula = cell.startswith(("=", "+", "-", "@")) and not re.fullmatch(r"[+-][\d.]+", cell)
    return f"'{cell}" if is_formula else cell
