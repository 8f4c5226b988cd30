"""Tables about a task's rows, matched by id: corrected labels, and another tool's probabilities."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np

from ..core.errors import UserError
from ..core.task import Task
from .columns import ID_NAMES, LABEL_NAMES, ROW_NUMBER_NAMES, is_named, plain_name
from .forms import class_positions, numbers_in, one_word, probabilities_in
from .labels import one_spelling, some_of
from .submissions import Answers, header_row
from .targets import tag_marks
from .text import text_table

TRUTH = "labels?|target|class|digit|category|y|y?true(label)?"
FOLD = "k?fold(id)?"
_NO_SCORE = re.compile(f"{TRUTH}|{FOLD}|usage|row|pred(icted|iction)?(label|class)?")
# As they are; as pandas saves numbers that had leading zeros; and without folder or ending.
_SPELLINGS: tuple[Callable[[str], str], ...] = (
    str,
    lambda name: name.lstrip("0"),
    lambda name: PurePosixPath(name.replace("\\", "/")).stem.lstrip("0"),
)


@dataclass(frozen=True)
class IdTable:
    file: Path
    id_name: str
    ids: np.ndarray
    columns: dict[str, np.ndarray]  # the others
    lines: np.ndarray

    @classmethod
    def read(cls, file: Path, task: Task) -> IdTable:
        with text_table(file) as table:
            top = header_row(table.head)
            if top is None and table.width > 2:
                raise UserError(f"{file}: no column is named id. Add one, below a header row.")
            if top == len(table.head) - 1:
                raise UserError(f"{file}: a header but no rows, so there is nothing to take.")
            names = ["id", "label"] if top is None else table.head[top]
            lines, cells = table.text_rows(top)
        if len(set(names)) < len(names):
            raise UserError(f"{file}: two of its columns have one name. Rename or remove one.")
        columns = dict(zip(names, cells.T, strict=False))
        own = [name for name in names if not is_named(ROW_NUMBER_NAMES, name)]
        known = [n for n in own if is_named(ID_NAMES, n) or n == task.header[0]]
        known += [name for name in own if plain_name(name) == "row"]
        known += [name for name in names if len(set(columns[name])) == len(cells)][:1]
        id_name = (known or names)[0]
        others = {name: columns[name] for name in own if name != id_name}
        return cls(file, id_name, one_spelling(columns[id_name].tolist()), others, lines)

    def some(self, is_kept: np.ndarray) -> IdTable:
        columns = {name: cells[is_kept] for name, cells in self.columns.items()}
        return IdTable(self.file, self.id_name, self.ids[is_kept], columns, self.lines[is_kept])

    def column(self, pattern: str) -> str | None:
        return next((n for n in self.columns if re.fullmatch(pattern, plain_name(n))), None)

    def refuse(self, position: int | np.integer, problem: str) -> UserError:
        return UserError(f"{self.file}, line {self.lines[position]}: {problem}")

    def rows_among(self, ids: np.ndarray, what: str, *, all_of_them: bool = False) -> np.ndarray:
        """For each of its lines, the position of its id."""
        if plain_name(self.id_name) == "row":
            ids = np.arange(1, len(ids) + 1).astype(str)
        are_counted = np.array_equal(ids, np.arange(1, len(ids) + 1).astype(str))
        if are_counted and is_named(ROW_NUMBER_NAMES, self.id_name):  # pandas' index
            if {*self.ids.tolist()} == {*map(str, range(len(ids)))} and len(self.ids) == len(ids):
                return self.ids.astype(int)
            if len(self.ids) != len(ids):
                raise UserError(
                    f"{self.file}: its rows' numbers have no name, so they may count from 0, as "
                    "pandas' do. Count them from 1, and name that column id."
                )
        rows = np.full(len(self.ids), -1)
        for spell in _SPELLINGS:
            if rows.min() >= 0:
                break
            row_of = {spell(name): row for row, name in enumerate(ids.tolist())}
            if len(row_of) == len(ids):
                found = np.array([row_of.get(spell(name), -1) for name in self.ids.tolist()])
                rows = max(rows, found, key=lambda matched: np.sum(matched >= 0))
        theirs = f"the {len(ids):,} {what} rows, whose ids run from {ids[0]} to {ids[-1]}"
        for line in np.flatnonzero(rows < 0)[:1]:
            hint = " If yours count from 0, add 1." if are_counted and self.ids[line] == "0" else ""
            raise self.refuse(line, f"the id {str(self.ids[line])!r} is none of {theirs}.{hint}")
        for line in np.setdiff1d(np.arange(len(rows)), np.unique(rows, return_index=True)[1])[:1]:
            raise self.refuse(line, f"the id {self.ids[line]} again. Give each row once.")
        if all_of_them and len(lacking := np.delete(ids, rows)):
            raise UserError(
                f"{self.file}: it lacks {len(lacking):,} of {theirs}, such as {lacking[0]}. "
                "Give a line for each."
            )
        return rows

    def labels(self, column: str, task: Task) -> np.ndarray:
        cells = one_spelling(self.columns[column].tolist())
        tags = set(one_word(task.classes))
        for line, cell in enumerate(cells.tolist() if task.has_tags else ()):
            if unknown := set(cell.split()) - tags:
                raise self.refuse(line, f"{min(unknown)!r} is none of the training rows' tags.")
        if task.has_tags:
            return tag_marks(cells, one_word(task.classes))
        found = class_positions(cells, task.classes)
        for line in np.flatnonzero(found < 0)[:1].tolist():
            raise self.refuse(
                line, f"{str(cells[line])!r} is none of the classes ({some_of(task.classes)})."
            )
        return found

    def probabilities(self, task: Task) -> np.ndarray:
        """Lines × classes. Of two classes, one column will do."""
        # Beside the scores there may be true labels, under any name, and those have no fractions.
        names = [n for n, cells in self.columns.items() if (numbers_in(cells) % 1 > 0).any()]
        is_one = len(names) == 1 and len(task.classes) == 2 and not task.has_tags
        if len(names) != len(task.classes) and not is_one:
            names = [n for n in self.columns if n in task.classes or not is_named(_NO_SCORE, n)]
        if len(names) < len(task.classes) and not is_one:
            raise UserError(
                f"{self.file}: beside {self.id_name} it has {', '.join(self.columns) or 'nothing'}"
                f". Give a column of probabilities for each of the {len(task.classes)} classes, "
                "named after it."
            )
        cells = np.stack([self.columns[name] for name in names], 1)
        cells = cells if len(names) > 1 else cells[:, 0]
        given = probabilities_in(Answers(self.file, ("id", *names), self.ids, cells), task.classes)
        sums = np.ones(len(given)) if task.has_tags else given.sum(1)
        for line in np.flatnonzero(np.abs(sums - 1) > 0.03)[:1]:  # rounding explains less
            raise self.refuse(
                line,
                f"its scores add up to {sums[line]:.3g}, so they are no probabilities. "
                "Save them after the softmax, with six decimals.",
            )
        return (given / sums[:, None]).astype(np.float32)


def corrected_labels(file: Path, task: Task) -> np.ndarray:
    """All training labels, with those that the file names replaced."""
    table = IdTable.read(file, task)
    named = [name for name in table.columns if is_named(LABEL_NAMES, name)]
    candidates = named or [name for name in table.columns if plain_name(name) != "row"]
    new = table.column("(correct(ed)?|new|true|fixed)(label|class)?")
    if not new and len(candidates) != 1:
        raise UserError(f"{file}: give the columns id and label, or the review's corrections.csv.")
    rows, labels = table.rows_among(task.ids, "training"), task.labels.copy()
    labels[rows] = table.labels(new or candidates[0], task)
    if new and named:  # the labels that were corrected show whether these are the same rows
        old, now = task.names(table.labels(named[0], task)), task.names(task.labels[rows])
        for line in np.flatnonzero((old != now) & (task.names(labels[rows]) != now))[:1]:
            raise table.refuse(
                line,
                f"it corrects the label {old[line]}, but that row's is {now[line]}. "
                "It was made for other data, or for the rows in another order.",
            )
    if np.array_equal(labels, task.labels):
        raise UserError(f"{file}: it changes no label of {task.source}. Leave out --relabel.")
    return labels
