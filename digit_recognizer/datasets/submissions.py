"""Files of ids and labels: submissions, sample submissions and answer keys."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from ..errors import UserError
from ..files import csv_bytes
from .columns import ID_NAMES, LABEL_NAMES, ROW_NUMBER_NAMES, plain_name
from .competition import DEFAULT_HEADER, Competition
from .text import File, canonical, is_number, text_table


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
        lines = list(table.lines)
        rows = [table.cells(line) for line in lines]
    names = [plain_name(cell) for cell in rows[0]]
    # Text ids can stand in a first row too, so a header also needs a label that no row has.
    has_header = not any(map(is_number, rows[0])) and (
        bool(set(names) & (ID_NAMES | LABEL_NAMES))
        or all(row[-1] != rows[0][-1] for row in rows[1:])
    )
    id_column, label_column = _columns(file, names if has_header else None, rows)
    header = (rows[0][id_column], rows[0][label_column]) if has_header else DEFAULT_HEADER
    lines, rows = lines[has_header:], rows[has_header:]
    if not rows:
        raise UserError(f"{file}: a header but no rows. Download or save the file again.")

    ids, labels = ([canonical(row[i]) for row in rows] for i in (id_column, label_column))
    seen: Counter[str] = Counter()
    for (number, _), identifier, label in zip(lines, ids, labels, strict=True):
        seen[identifier] += 1
        if not identifier or not (label or allow_blank):
            raise UserError(f"{file}, line {number}: the id or label is missing. Fill it in.")
        if seen[identifier] > 1:
            raise UserError(f"{file}, line {number}: id {identifier} again. Keep one row an id.")
    return Answers(file, header, np.array(ids), np.array(labels))


def _columns(file: File, names: list[str] | None, rows: list[list[str]]) -> tuple[int, int]:
    used = [i for i in range(len(rows[0])) if any(row[i] for row in rows)]
    if names:
        if len(used) > 2:  # pandas adds its index, and Kaggle's answer keys a Usage column
            used = [
                i for i in used if not ROW_NUMBER_NAMES.fullmatch(names[i]) and names[i] != "usage"
            ]
        ids = [i for i in used if names[i] in ID_NAMES]
        labels = [i for i in used if names[i] in LABEL_NAMES]
        if len(ids) == len(labels) == 1:
            return ids[0], labels[0]
        if len(used) == 2 and (ids == used[1:] or labels == used[:1]):
            return used[1], used[0]
    if len(used) != 2:
        raise UserError(
            f"{file}: {len(used)} columns ({', '.join(rows[0][:4])[:60]}) where an id and a label "
            "are expected, such as ImageId,Label."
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
