"""What is to be predicted: one class a row, or tags; in one column, or in a column each."""

import re
from collections.abc import Sequence
from itertools import takewhile

import numpy as np

from ..core.errors import UserError
from .columns import GROUP_NAMES, LABEL_NAMES, ROW_NUMBER_NAMES, is_named, plain_name
from .labels import is_index, number_classes
from .layout import Expected

_NEGATIVE = r"(normal|no|not|non|neg|negative|healthy|benign|ok|good|clean|absent)([\W_].*)?"


def is_binary(cells: np.ndarray) -> bool:
    return set(np.char.lower(np.unique(cells)).tolist()) <= {"0", "1", "true", "false"}


def ones(cells: np.ndarray) -> np.ndarray:
    return np.isin(cells, ["1", "True", "true", "TRUE"])


def find_targets(
    file: object, columns: dict[str, np.ndarray], expected: Expected
) -> tuple[str, ...]:
    """Among the columns of a table that are neither its ids nor pixels."""
    by_name = {plain_name(name): name for name in columns if plain_name(name)}
    asked = expected.label_column
    if asked and expected.is_training:
        if expected.chosen_end is not None:
            return ([*by_name.values()][expected.chosen_end],)
        wanted = [asked] if plain_name(asked) in by_name else asked.split(",")
        if not all(plain_name(name) in by_name for name in wanted):
            raise UserError(
                f"{file}: --label-column {asked} is none of its columns ({', '.join(columns)})."
            )
        return tuple(by_name[plain_name(name)] for name in wanted)
    for known in (expected.sample_columns, [expected.label_name]):
        if known and all(plain_name(name) in by_name for name in known):
            return tuple(by_name[plain_name(name)] for name in known)
    if not expected.is_training:
        return ()
    rest = [
        name
        for name, cells in columns.items()
        if not any(is_named(kind, name) for kind in (ROW_NUMBER_NAMES, GROUP_NAMES))
        and not (expected.is_group(name) or is_index(cells) or plain_name(name).endswith("fold"))
        and (len(set(cells.tolist())) > 1 or is_binary(cells))
    ]
    sample = set(map(plain_name, expected.sample_columns))
    found = (
        [n for n in rest if len(sample) > 1 and set(map(plain_name, set(columns[n]))) <= sample]
        or [name for name in rest if plain_name(name) == "label"]
        or [name for name in rest if is_named(LABEL_NAMES, name)]
        or [name for name in rest if re.match("class|label|categor|target", name, re.I)]
        or rest
    )
    if len(found) == 1 or (found and all(is_binary(columns[name]) for name in found)):
        return tuple(found)
    problem = f"the columns {', '.join(found[:6])} could each be" if found else "no column holds"
    raise UserError(
        f"{file}: {problem} the label. Choose with --label-column; for a column of 0 and 1 for "
        "each class, give all their names with commas between."
    )


def tags_in(labels: np.ndarray, sample_columns: Sequence[str] = ()) -> list[str]:
    """The tags, if spaces separate tags here; nothing if they belong to names like `fat hen`.

    Tags combine, so they make more labels than there are tags, and one label lies within another.
    """
    distinct = set(labels.tolist())
    sets = {frozenset(label.split()) for label in distinct}
    words = set().union(*sets)
    if distinct <= set(sample_columns) or max(map(len, sets)) < 2 or len(words) >= len(sets):
        return []
    are_nested = any(tags - {word} in sets for tags in sets if len(tags) > 1 for word in tags)
    return sorted(words) if are_nested else []


def tag_marks(labels: np.ndarray, tags: Sequence[str]) -> np.ndarray:
    distinct, label_of = np.unique(labels, return_inverse=True)
    return np.array([np.isin(tags, label.split()) for label in distinct.tolist()])[label_of]


def shared_start(names: Sequence[str]) -> str:
    same = takewhile(lambda letters: len(set(letters)) == 1, zip(*names, strict=False))
    return "".join(letters[0] for letters in same)


def column_classes(names: Sequence[str]) -> list[str]:
    """label_0, label_1 … are the columns of the classes 0, 1 …"""
    start = len(shared_start(names).rstrip("0123456789"))
    short = [name[start:] for name in names]
    return short if all(map(str.isdecimal, short)) else list(names)


def targets_of(
    file: object,
    labels: np.ndarray,
    names: Sequence[str],
    sample_columns: Sequence[str] = (),
    *,
    may_be_tags: bool = True,
) -> tuple[tuple[str, ...], np.ndarray]:
    """The classes and each row's position among them; or the tags, and rows × tags."""
    if labels.ndim == 1:
        if not (may_be_tags and (tags := tags_in(labels, sample_columns))):
            return number_classes(file, labels)
        classes = number_classes(file, np.array(tags))[0]
        return classes, tag_marks(labels, classes)
    for name, cells in zip(names, labels.T, strict=True):
        if not is_binary(cells):
            row = next(row for row in range(len(cells)) if not is_binary(cells[row : row + 1]))
            raise UserError(
                f"{file}, row {row + 1}, column {name}: {str(cells[row])!r} is neither 0 nor 1. "
                "Mend or remove the row."
            )
    counts = (marks := ones(labels)).sum(1)
    if counts.max() == 1 and 0.95 < counts.mean() < 1:
        raise UserError(
            f"{file}, row {counts.argmin() + 1}: none of its columns is 1, where other rows have "
            "one class. Give the row its class, or remove it."
        )
    if (counts == 1).all():
        return number_classes(file, np.array(column_classes(names))[marks.argmax(1)])
    return tuple(names), marks


def positive_class(column: str, classes: Sequence[str]) -> int:
    """Of two, the one that a column is named after; or else the second, unless that is `normal`."""
    words = [" ".join(re.findall(r"[^\W_]+", text.casefold())) for text in (column, *classes[:2])]
    named = [len(name) * (f" {name} " in f" {words[0]} ") for name in words[1:]]
    if named[0] != named[1] and not words[1].isdecimal():
        return int(named[1] > named[0])
    return int([bool(re.fullmatch(_NEGATIVE, name)) for name in words[1:]] != [False, True])
