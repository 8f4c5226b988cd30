"""Which id each test row has, and which header the submission."""

import re

import numpy as np

from ..core.errors import UserError
from ..core.progress import note
from ..core.task import DEFAULT_HEADER
from .columns import ID_NAMES, is_named, plain_name
from .submissions import Answers
from .tables import ImageRows


def in_first_order(file: object, test: ImageRows, sample: Answers | None) -> ImageRows:
    """Rows without ids are known by their place, which pandas' index keeps through a sort."""
    id_name = plain_name(sample.header[0]) if sample else None
    if any(is_named(ID_NAMES, name) or plain_name(name) == id_name for name in test.others):
        return test
    for name, cells in reversed(test.others.items()):  # each saving puts its index in front
        if all(re.fullmatch(r"0|[1-9][0-9]{0,8}", cell) for cell in cells):
            order = (places := cells.astype(int)).argsort()
            if (np.diff(places[order]) == 1).all() and (np.diff(order) != 1).any():
                note(
                    f"{file}: its rows are out of the order of its column {name or 1}, and "
                    "are put back. If the file was published like this, remove that column."
                )
                return test.some(order)
    return test


def row_ids(train: ImageRows, id_name: str) -> np.ndarray | None:
    """A training table's column of ids, if it has one that tells all its rows apart."""
    for name, cells in train.others.items():
        if (is_named(ID_NAMES, name) or name == id_name) and len({*cells} - {""}) == len(cells):
            return cells
    return None


def submission_format(
    file: object, test: ImageRows, sample: Answers | None
) -> tuple[tuple[str, ...], np.ndarray]:
    """The header, and an id for each test row: its own, or the sample's, or its number from 1."""
    rows = len(test.images)
    named = [name for name in test.others if is_named(ID_NAMES, name)]
    named = [next(iter(test.others))] if test.files is not None else named
    if sample is None:
        if not named:
            return DEFAULT_HEADER, np.array([str(row + 1) for row in range(rows)], str)
        ids = test.others[named[0]]
        if len(set(ids) - {""}) < rows:
            raise UserError(
                f"{file}: the column {named[0]} lacks or repeats an id. Make them differ."
            )
        return (named[0], "Label" if named[0] == "ImageId" else "label"), ids
    if len(sample.ids) != rows:
        raise UserError(
            f"{file}: {rows:,} rows, but {sample.file} has {len(sample.ids):,}. "
            "One of them may be cut short; download both again."
        )
    if not sample.has_ids:
        return sample.header, sample.ids
    # By name before by values: an index that pandas added may hold the same numbers.
    named = [n for n in test.others if plain_name(n) == plain_name(sample.header[0])] + named
    for name in [*named, *test.others]:
        if set(test.others[name]) == set(sample.ids):
            return sample.header, test.others[name]
    if named:
        raise UserError(
            f"{file}: its column {named[0]} lacks the id "
            f"{min(set(sample.ids) - set(test.others[named[0]]))} of {sample.file}. "
            "Use the files of one competition."
        )
    # Ids that count the test rows do so however someone may have sorted the sample since.
    if all(map(str.isdecimal, sample.ids)):
        in_turn = sorted(sample.ids, key=int)
        if int(in_turn[-1]) - int(in_turn[0]) == rows - 1:
            return sample.header, np.array(in_turn)
    return sample.header, sample.ids
