"""The CSV that the report's blind review saves.

It names its own data and sample, so it stays valid when a run gains seeds and for any other run
on the same data.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..core.errors import UserError
from .columns import plain_name
from .labels import some_of
from .text import canonical, csv_bytes, is_number, spreadsheet_text, text_table

COLUMNS = ("row", "answer", "second_answer", "group", "review")
GROUPS = SUSPECT, RANDOM = ("suspect", "random")
REVIEWED_SUSPECTS, REVIEWED_AT_RANDOM = 100, 200
CANNOT_TELL = "cannot tell"
NO_CLASS = -1
_LONGEST_ANSWER = 40
_SAVE_AGAIN = "Save the review again from report.html."


@dataclass(frozen=True)
class ReviewedRow:
    row: int  # from 0
    group: str
    # Positions in the classes; NO_CLASS for `cannot tell`, and None where not answered.
    first: int | None
    second: int | None


@dataclass(frozen=True)
class ReviewFile:
    group_sizes: dict[str, int]  # how many of the data's rows each group stands for
    entries: list[ReviewedRow]

    @property
    def answered(self) -> list[ReviewedRow]:
        return [entry for entry in self.entries if entry.first is not None]

    @property
    def missing_lines(self) -> int:
        """Those of the sample that were filtered out or cut off."""
        drawn = {SUSPECT: self.group_sizes[SUSPECT]}
        drawn[RANDOM] = min(REVIEWED_AT_RANDOM, self.group_sizes[RANDOM])
        listed = [entry.group for entry in self.entries]
        return sum(max(count - listed.count(group), 0) for group, count in drawn.items())


def review_stamp(data_name: str, suspects: int) -> str:
    """With words in it, so that no spreadsheet takes it for a number."""
    return f"data-{data_name}-suspects-{suspects}"


def answer_names(classes: Sequence[str]) -> list[str]:
    """Each class as the review spells it: numbered if it is very long, or could be misread."""
    names = []
    for position, name in enumerate(classes):
        safe = re.sub(r"[;|\x00-\x1f]", " ", name)[:_LONGEST_ANSWER].strip()
        is_plain = safe == name and name.casefold() != CANNOT_TELL
        names.append(name if is_plain else f"{safe} #{position + 1}".strip())
    return names


def _loosely(name: str) -> str:
    """What is left of a label after a spreadsheet: 007 becomes 7, and true becomes TRUE."""
    name = name.removeprefix("'")
    return repr(float(name.replace(",", "."))) if is_number(name) else name.casefold()


def _class_of(cell: str, names: list[str], place: str) -> int | None:
    if not cell:
        return None
    if cell.casefold() == CANNOT_TELL:
        return NO_CLASS
    matches = [i for i, name in enumerate(names) if cell in (name, spreadsheet_text(name))]
    matches = matches or [i for i, name in enumerate(names) if _loosely(name) == _loosely(cell)]
    if len(matches) != 1:
        raise UserError(
            f"{place}: the answer {cell[:60]!r} is not one of the classes ({some_of(names)}). "
            f"Write one of them, or `{CANNOT_TELL}`, or leave the cell empty."
        )
    return matches[0]


def _row_of(cell: str, rows: int, place: str) -> int:
    # 12,000 and 12.000 are twelve in one country and twelve thousand in the next.
    if not re.fullmatch(r"[0-9]{1,9}([.,]00?)?", cell) or not 1 <= int(canonical(cell)) <= rows:
        raise UserError(
            f"{place}: the row is {cell[:60]!r}. Write a whole number from 1 to {rows}, "
            "without a thousands separator."
        )
    return int(canonical(cell)) - 1


def _suspects_of(stamp: str, data_names: Sequence[str], place: str) -> int:
    match = re.fullmatch(r"data-([0-9a-f]+)-suspects-([0-9]{1,9})", stamp)
    if not match:
        raise UserError(f"{place}: the `review` cell was changed to {stamp[:60]!r}. {_SAVE_AGAIN}")
    if match[1] not in data_names:
        raise UserError(
            f"{place}: this is a review of other data: the run has other images or labels. "
            "Give the --run whose report it was saved from."
        )
    return int(match[2])


def _records(path: Path) -> list[tuple[int, list[str]]]:
    """Each line's number, and its cells in the order of COLUMNS."""
    with text_table(path) as table:
        header = [plain_name(cell) for cell in table.head[0]]
        if missing := [name for name in COLUMNS if plain_name(name) not in header]:
            raise UserError(
                f"{path}: not a review, as it has no column `{missing[0]}`. Give the file that "
                f"the review in report.html saves, with the header {','.join(COLUMNS)}."
            )
        lines, cells = table.text_rows(0)
    positions = [header.index(plain_name(name)) for name in COLUMNS]
    return list(zip(lines.tolist(), cells[:, positions].tolist(), strict=True))


def read_review(path: Path, classes: Sequence[str], total: int, *data_names: str) -> ReviewFile:
    names = answer_names(classes)
    entries: dict[int, ReviewedRow] = {}
    stamped_suspects = set()
    for number, (row_cell, first, second, group, stamp) in _records(path):
        place = f"{path}, line {number}"
        stamped_suspects.add(_suspects_of(stamp.lower(), data_names, place))
        row = _row_of(row_cell, total, place)
        if row in entries or len(stamped_suspects) > 1:
            cause = f"row {row + 1} again" if row in entries else "a line of another review"
            raise UserError(f"{place}: {cause}. Keep one review a file, and each row once.")
        if group.lower() not in GROUPS:
            raise UserError(f"{place}: the group was changed to {group[:60]!r}. {_SAVE_AGAIN}")
        if second and not first:
            raise UserError(f"{place}: a second answer without a first. Fill in `answer`.")
        answers = (_class_of(cell, names, place) for cell in (first, second))
        entries[row] = ReviewedRow(row, group.lower(), *answers)

    if all(entry.first is None for entry in entries.values()):
        raise UserError(f"{path}: no image has an answer. Review some in report.html, then save.")
    (suspects,) = stamped_suspects
    sizes = {SUSPECT: suspects, RANDOM: total - suspects}
    for group, size in sizes.items():
        if sum(entry.group == group for entry in entries.values()) > size:
            raise UserError(f"{path}: more `{group}` rows than the review had. {_SAVE_AGAIN}")
    return ReviewFile(sizes, list(entries.values()))


def review_csv(file: ReviewFile, classes: Sequence[str], data_name: str) -> bytes:
    cells: dict[int | None, str] = {None: "", NO_CLASS: CANNOT_TELL}
    cells.update(enumerate(map(spreadsheet_text, answer_names(classes))))
    stamp = review_stamp(data_name, file.group_sizes[SUSPECT])
    lines = [(e.row + 1, cells[e.first], cells[e.second], e.group, stamp) for e in file.entries]
    return csv_bytes(dict(zip(COLUMNS, zip(*lines, strict=True), strict=True)))
