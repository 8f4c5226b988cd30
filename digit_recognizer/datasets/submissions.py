"""Files of ids and labels: submissions, sample submissions and answer keys."""

import re
from dataclasses import dataclass
from itertools import islice, takewhile

import numpy as np

from ..errors import UserError
from ..files import csv_bytes
from .columns import ID_NAMES, LABEL_NAMES, ROW_NUMBER_NAMES, is_named, plain_name
from .competition import DEFAULT_HEADER, Competition
from .labels import check_labels, one_spelling
from .text import File, TextTable, is_number, text_table


@dataclass(frozen=True)
class Answers:
    file: object
    header: tuple[str, ...]
    ids: np.ndarray
    labels: np.ndarray

    def labels_for(self, ids: np.ndarray, owner: object) -> np.ndarray:
        """The labels in the order of `ids`, which must be exactly this file's ids."""
        label_of = dict(zip(self.ids.tolist(), self.labels.tolist(), strict=True))
        missing = [i for i in ids.tolist() if i not in label_of]
        if missing or len(ids) != len(self.ids):
            example = f"id {missing[0]} is missing" if missing else "it has ids to spare"
            raise UserError(
                f"{self.file}: its {len(self.ids):,} ids are not the {len(ids):,} of {owner} "
                f"({example}). One of them is cut short, or is from another competition."
            )
        return np.array([label_of[i] for i in ids.tolist()])


def read_answers(file: File, *, allow_blank: bool = False) -> Answers:
    with text_table(file) as table:
        top = _header_row(table.head)
        names = None if top is None else table.head[top]
        id_column, label_column = _columns(table, names)
        rows = {}
        for line in islice(table.lines, top or 0, None):
            # Files that were joined end to end repeat their header.
            if (cells := table.cells(line)) != names:
                rows[line[0]] = cells[id_column], cells[label_column]
    if not rows:
        raise UserError(f"{file}: a header but no rows. Download or save the file again.")

    ids, labels = map(one_spelling, zip(*rows.values(), strict=True))
    seen = set()
    for number, identifier in zip(rows, ids.tolist(), strict=True):
        if not identifier or identifier in seen:
            problem = f"id {identifier} again" if identifier else "no id"
            raise UserError(f"{file}, line {number}: {problem}. Give each row an id of its own.")
        seen.add(identifier)
    if len(ids) > 2 and len(words := np.flatnonzero(~np.char.isdecimal(ids))) == 1:
        raise UserError(
            f"{file}, line {list(rows)[words[0]]}: {str(ids[words[0]])!r} is not like the other "
            "ids, which are numbers. Mend or remove the row."
        )
    if not allow_blank:
        check_labels(file, labels.tolist(), list(rows))
    header = (names[id_column], names[label_column]) if names else DEFAULT_HEADER
    return Answers(file, header, ids, labels)


def _header_row(head: list[list[str]]) -> int | None:
    """Notes above a table of two columns can look like its rows, so known names come first."""
    above = list(takewhile(lambda row: not is_number(row[0]), head))
    for position, row in enumerate(above):
        if any(is_named(ID_NAMES, cell) for cell in row) and sum(map(bool, row)) > 1:
            return position
    first, *below = head
    # Text ids can stand in a first row too, and then look like the ids below them.
    forms = [re.sub(r"[\da-f]*\d[\da-f]*", "#", row[0]) for row in head]
    is_data = any(map(is_number, first)) or forms[0] in forms[1:]
    is_data = is_data or any(row[-1] == first[-1] and row != first for row in below)
    return None if is_data else 0


def _columns(table: TextTable, names: list[str] | None) -> tuple[int, int]:
    """The id's and the label's. pandas adds its index, and Kaggle's answer keys a Usage column."""
    used = list(range(table.width))
    if names and len(names) == table.width:
        ids = [i for i in used if is_named(ID_NAMES, names[i])]
        labels = [i for i in used if is_named(LABEL_NAMES, names[i])]
        if len(ids) == len(labels) == 1:
            return ids[0], labels[0]
        used = [i for i in used if plain_name(names[i]) != "usage"]
        while len(used) > 2 and is_named(ROW_NUMBER_NAMES, names[used[0]]):
            used.pop(0)
        if len(used) == 2 and (ids == used[1:] or labels == used[:1]):
            return used[1], used[0]
    if len(used) != 2:
        start = table.separator.join(names or table.head[0])[:60]
        raise UserError(
            f"{table.file}: {len(used)} column{'s' * (len(used) != 1)} ({start}) where an id and "
            "a label are expected. Save two columns, such as ImageId,Label."
        )
    return used[0], used[1]


def check_submission(submission: Answers, competition: Competition) -> None:
    """Raises unless it has the sample's header and ids, and only the training rows' labels."""
    if submission.header != competition.header:
        raise UserError(
            f"{submission.file}: the header is {','.join(submission.header)}; "
            f"change it to the sample submission's {','.join(competition.header)}."
        )
    labels = submission.labels_for(competition.test_ids, f"the test rows in {competition.source}")
    if unknown := sorted(set(labels.tolist()) - set(competition.classes)):
        raise UserError(
            f"{submission.file}: the label {unknown[0]!r} is none of the training file's. "
            "Write class labels, not probabilities or positions."
        )


def submission_bytes(competition: Competition, predicted: np.ndarray) -> bytes:
    """Ids and labels go out exactly as they came in, since Kaggle matches them by spelling."""
    labels = competition.names(predicted)
    submission = Answers("The submission", competition.header, competition.test_ids, labels)
    check_submission(submission, competition)
    return csv_bytes([submission.header, *zip(submission.ids, labels, strict=True)])
