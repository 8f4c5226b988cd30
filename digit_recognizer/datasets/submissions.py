"""Files of ids and answers: submissions, sample submissions and answer keys."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from ..core.errors import UserError
from ..core.task import DEFAULT_HEADER
from .columns import ID_NAMES, LABEL_NAMES, ROW_NUMBER_NAMES, is_named, plain_name
from .labels import check_labels, one_spelling
from .text import File, TextTable, csv_bytes, is_number, text_table, value_of


@dataclass(frozen=True)
class Answers:
    file: object
    header: tuple[str, ...]
    ids: np.ndarray
    labels: np.ndarray  # text; rows × columns, where each class has its own
    lines: Sequence[int] = ()

    @property
    def has_ids(self) -> bool:
        """Without them, the rows count from 1."""
        return len(self.header) > 1

    @property
    def label_names(self) -> tuple[str, ...]:
        return self.header[self.has_ids :]

    def checked(self, classes: Iterable[str] = ()) -> Answers:
        """Raises if a label is missing, or is unlike the others and not among `classes`."""
        if len(self.lines):
            check_labels(self.file, self.labels.tolist(), self.lines, classes)
        return self

    @property
    def content(self) -> bytes:
        """As plain CSV, however the file was saved."""
        columns = [self.ids][: self.has_ids] + list(self.labels.reshape(len(self.ids), -1).T)
        return csv_bytes({str(i): cells for i, cells in enumerate(columns)}, self.header)

    def labels_for(self, ids: np.ndarray, owner: object) -> np.ndarray:
        """The labels in the order of `ids`, which must be exactly this file's ids."""
        if not self.has_ids and len(ids) == len(self.ids) and set(ids) != set(self.ids):
            return self.labels
        row_of = {identifier: row for row, identifier in enumerate(self.ids.tolist())}
        missing = [i for i in ids.tolist() if i not in row_of]
        if missing or len(ids) != len(self.ids):
            example = f"id {missing[0]} is missing" if missing else "it has ids to spare"
            raise UserError(
                f"{self.file}: its {len(self.ids):,} ids are not the {len(ids):,} of {owner} "
                f"({example}). One of them is cut short, or is from another competition."
            )
        return self.labels[[row_of[i] for i in ids.tolist()]]


def read_answers(file: File, *, are_predictions: bool = False) -> Answers:
    """Its labels may be anything, as a sample's are, until it is `checked`."""
    with text_table(file, fewest_columns=1) as table:
        top = header_row(table.head) if table.width > 1 else _lone_header(table.head)
        names = None if top is None else table.head[top]
        used = _columns(table, names)
        lines, cells = table.text_rows(top)
    ids, *columns = (one_spelling(cells[:, column].tolist()) for column in used)
    if not columns:
        if len(set(ids.tolist())) == len(ids) > 30 and not any("." in c for c in ids):
            raise UserError(
                f"{file}: its one column holds ids. Save it with the labels beside them."
            )
        numbers = np.arange(1, len(ids) + 1).astype(str)
        return Answers(file, tuple(names or DEFAULT_HEADER[1:]), numbers, ids, lines.tolist())
    labels = columns[0] if len(columns) == 1 else np.stack(columns, 1)
    if names and are_predictions and len(columns) == 1:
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
    file: File, names: list[str], cells: np.ndarray, used: tuple[int, ...]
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


def _lone_header(head: list[list[str]]) -> int | None:
    """Of one column: a first cell that is unlike those below it."""
    first, *below = (row[0] for row in head)
    is_name = is_named(LABEL_NAMES, first) or is_named(ID_NAMES, first)
    is_unlike = is_name or all(map(is_number, below)) or len(set(below)) == 1
    return 0 if is_unlike and first not in below and not is_number(first) else None


def header_row(head: list[list[str]]) -> int | None:
    """Notes above a table of two columns can look like its rows, so known names come first."""
    above = list(takewhile(lambda row: not is_number(row[0]), head))
    for position, row in enumerate(above):
        if any(is_named(ID_NAMES, cell) for cell in row) and sum(map(bool, row)) > 1:
            return position
    first, *below = head
    # Text ids can stand in a first row too, and then look like the ids below them.
    forms = [re.sub(r"[\da-f]*\d[\da-f]*", "#", row[0]) for row in head]
    has_class_columns = 2 < len(set(first)) == len(first) and not is_number(first[0])
    is_data = (any(map(is_number, first)) and not has_class_columns) or forms[0] in forms[1:]
    is_data = is_data or any(row[-1] == first[-1] and row != first for row in below)
    return None if is_data else 0


def _columns(table: TextTable, names: list[str] | None) -> tuple[int, ...]:
    """The ids', then the answers'. pandas adds its index, and Kaggle's keys a Usage column."""
    used = list(range(table.width))
    if names and len(names) == table.width:
        ids = [i for i in used if is_named(ID_NAMES, names[i])]
        labels = [i for i in used if is_named(LABEL_NAMES, names[i])]
        used = [i for i in used if plain_name(names[i]) != "usage"]
        while len(used) > 2 and is_named(ROW_NUMBER_NAMES, names[used[0]]):
            used.pop(0)
        rows = [row for row in table.head[table.head.index(names) + 1 :] if len(row) == len(names)]
        shares = [
            i for i in used if 2 * sum(0 <= value_of(row[i]) <= 1 for row in rows) > len(rows)
        ]
        rest = [i for i in used if i not in shares] or used[:1]
        is_labelled = any(plain_name(name) in ("label", "target", "prediction") for name in names)
        if len(used) > 2 and len(rest) == 1 and not is_labelled:
            return rest[0], *(i for i in used if i != rest[0])
        if len(ids) == len(labels) == 1:
            return ids[0], labels[0]
        # The whale competitions call their labels Id.
        is_repeated = len({row[used[-1]] for row in rows}) < len({row[used[0]] for row in rows})
        if len(used) == 2 and (ids == used[1:] or labels == used[:1]) and not is_repeated:
            return used[1], used[0]
    if len(used) > 2:
        start = table.separator.join(names or table.head[0])[:60]
        raise UserError(
            f"{table.file}: {len(used)} columns ({start}) where an id and a label are "
            "expected. Save two columns, such as ImageId,Label, or an id and a probability for "
            "each class."
        )
    return tuple(used)
