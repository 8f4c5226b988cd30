"""Columns of labels and ids, which stay text: 007 is not 7, nor `a` the same as `A`."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from ..errors import UserError
from .limits import MOST_CLASSES
from .text import canonical, is_number, value_of

_STANDS_FOR_MISSING = re.compile(r"nan|<?na>?|n/a|null|none|[+-]?inf(inity)?|#[a-z].*", re.I)


def one_spelling(cells: Iterable[str]) -> np.ndarray:
    """Writes 7.0 as 7 in a column of whole numbers. Beside 7.5 or 7f3, 7.0 and 7e3 stay."""
    cells = [cell.strip() for cell in cells]
    spelled = {cell: canonical(cell) for cell in set(cells)}
    is_whole = all(
        re.fullmatch(r"[+-]?\d*", name) or _STANDS_FOR_MISSING.fullmatch(name)
        for name in spelled.values()
    )
    return np.array([spelled[cell] for cell in cells] if is_whole else cells, str)


def is_index(cells: np.ndarray, classes: frozenset[str] = frozenset()) -> bool:
    """Whether a column tells rows apart. A few rows may well all differ in their labels too."""
    distinct = set(cells.tolist())
    if len(distinct) < len(cells) or any(is_number(c) and not c.isdecimal() for c in distinct):
        return False
    counts_up = len(cells) > 2 and np.all(np.diff([value_of(c) for c in cells[:100]]) == 1)
    return bool(counts_up) or not distinct <= (classes or set("0123456789"))


def check_labels(file: object, labels: Sequence[str], line_numbers: Sequence[int]) -> None:
    """Refuses a gap among the labels. `NA` is a class where it is about as common as the rest."""
    counts = Counter(labels)
    rare = np.median(list(counts.values())) / 2
    words = [name for name in counts if not is_number(name)]
    for name in words:
        is_stray = len(words) == counts[name] == 1 < len(name) and len(counts) > 2
        if not name or is_stray or (counts[name] <= rare and _STANDS_FOR_MISSING.fullmatch(name)):
            problem = (
                f"{name[:30]!r} is not like the other labels" if name else "the label is missing"
            )
            raise UserError(
                f"{file}, line {line_numbers[labels.index(name)]}: {problem}. "
                "Give the row its label, or remove it."
            )


def _natural_order(name: str) -> list[tuple[int, float | str]]:
    """A sort key that puts -1 before 2 before 10, and class2 before class10."""
    parts = [name] if is_number(name) else re.findall(r"\d+|\D+", name)
    return [(0, value_of(part)) if is_number(part) else (1, part) for part in parts]


def number_classes(file: object, labels: np.ndarray) -> tuple[tuple[str, ...], np.ndarray]:
    """The classes in order, and each row's position among them."""
    names, positions = np.unique(labels, return_inverse=True)
    if not 2 <= len(names) <= MOST_CLASSES:
        found = f"every label is {str(names[0])!r}" if len(names) == 1 else f"{len(names):,} labels"
        raise UserError(
            f"{file}: {found}, where 2 to {MOST_CLASSES:,} different ones are needed. Check that "
            "the file is whole; if another column holds the labels, name it with --label-column."
        )
    classes = sorted(names.tolist(), key=_natural_order)
    return tuple(classes), np.array([classes.index(name) for name in names])[positions]
