"""Files of ids and labels: submissions, sample submissions and answer keys."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from ..core.errors import UserError
from ..core.task import DEFAULT_HEADER, Task
from .columns import ID_NAMES, LABEL_NAMES, ROW_NUMBER_NAMES, is_named, plain_name
from .labels import check_labels, one_spelling
from .text import File, TextTable, csv_bytes, is_number, text_table


@dataclass(frozen=True)
class Answers:
    file: object
    header: tuple[str, ...]
    ids: np.ndarray
    labels: np.ndarray
    lines: Sequence[int] = ()

    def checked(self, classes: Iterable[str] = ()) -> "Answers":
        """Raises if a label is missing, or is unlike the others and not among `classes`."""
        check_labels(self.file, self.labels.tolist(), self.lines, classes)
        return self

    @property
    def content(self) -> bytes:
        """As plain CSV, however the file was saved."""
        return csv_bytes({"id": self.ids, "label": self.labels}, self.header)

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


def read_answers(file: File, *, are_predictions: bool = False) -> Answers:
    """Its labels may be anything, as a sample's are, until it is `checked`."""
    with text_table(file) as table:
        top = _header_row(table.head)
        names = None if top is None else table.head[top]
        used = _columns(table, names)
        lines, cells = table.text_rows(top)
    ids, labels = (one_spelling(cells[:, column].tolist()) for column in used)
    if names and are_predictions:
        _require_one_prediction(file, names, cells, used)

    is_repeat = np.ones(len(ids), bool)
    is_repeat[np.unique(ids, return_index=True)[1]] = False
    for row in np.flatnonzero(is_repeat | (ids == ""))[:1]:
        problem = f"id {ids[row]} again" if ids[row] else "no id"
        raise UserError(f"{file}, line {lines[row]}: {problem}. Give each row an id of its own.")
    if len(ids) > 2 and len(words := np.flatnonzero(~np.char.isdecimal(ids))) == 1:
        raise UserError(
            f"{file}, line {lines[words[0]]}: {str(ids[words[0]])!r} is not like the other "
            "ids, which are numbers. Mend or remove the row."
        )
    header = tuple(names[column] for column in used) if names else DEFAULT_HEADER
    return Answers(file, header, ids, labels, lines.tolist())


def _require_one_prediction(
    file: File, names: list[str], cells: np.ndarray, used: tuple[int, int]
) -> None:
    """Beside probabilities, pixels or another column of classes, `label` is likely the truth."""
    others = [i for i, name in enumerate(names) if i not in used]
    others = [i for i in others if not is_named(ROW_NUMBER_NAMES, names[i])]
    rivals = [i for i in others if np.isin(cells[:, i], cells[:, used[1]]).mean() > 0.5]
    rivals += [i for i in others if re.search("pred|fold|^p_", names[i], re.I)]
    numeric = [i for i in others if is_number(cells[0, i])]
    if shown := sorted(set(rivals + (numeric if len(numeric) > 2 else []))):
        raise UserError(
            f"{file}: beside {names[used[1]]} it has {', '.join(names[i] for i in shown[:3])}, so "
            "that column may hold the true labels. Give a submission, of ids and predicted labels "
            "alone; runs are compared out of fold by their names."
        )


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


def check_submission(submission: Answers, task: Task) -> None:
    """Raises unless it has the sample's header and ids, and only the training rows' labels."""
    if submission.header != task.header:
        raise UserError(
            f"{submission.file}: the header is {','.join(submission.header)}; "
            f"change it to the sample submission's {','.join(task.header)}."
        )
    labels = submission.labels_for(task.test_ids, f"the test rows in {task.source}")
    if unknown := sorted(set(labels.tolist()) - set(task.classes)):
        raise UserError(
            f"{submission.file}: the label {unknown[0]!r} is none of the training file's. "
            "Write class labels, not probabilities or positions."
        )
