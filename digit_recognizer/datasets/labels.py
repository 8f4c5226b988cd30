"""Columns of labels and ids, which stay text: 007 is not 7, nor `a` the same as `A`."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from ..core.errors import UserError
from .limits import MOST_CLASSES
from .text import canonical, is_number, value_of

# What programs write for a gap, and what people do, or mistype for a digit.
GAP = re.compile(r"nan|<?na>?|n/a|null|[+-]?inf(inity)?|#[a-z].*", re.I)
_DOUBT = re.compile(r"none|missing|unknown|unsure|unclear|illegible|tbd|todo|\?+|[-.ol]", re.I)


def some_of(names: Sequence[str], most: int = 12) -> str:
    return ", ".join(names[:most]) + (", …" if len(names) > most else "")


def one_spelling(cells: Iterable[str]) -> np.ndarray:
    """Writes 7.0 as 7 in a column of whole numbers. Beside 7.5 or 7f3, 7.0 and 7e3 stay."""
    cells = [cell.strip() for cell in cells]
    spelled = {cell: canonical(cell) for cell in set(cells)}
    is_whole = all(re.fullmatch(r"[+-]?\d+|\D*", name) for name in spelled.values())
    return np.array([spelled[cell] for cell in cells] if is_whole else cells, str)


def is_index(cells: np.ndarray, classes: frozenset[str] = frozenset()) -> bool:
    """Whether a column tells rows apart. A few rows may well all differ in their labels too."""
    distinct = set(cells.tolist())
    if len(distinct) < len(cells) or any(is_number(c) and not c.isdecimal() for c in distinct):
        return False
    counts_up = len(cells) > 2 and np.all(np.diff([value_of(c) for c in cells[:100]]) == 1)
    return bool(counts_up) or not distinct <= (classes or set("0123456789"))


def _kind(label: str) -> str:
    if is_number(label):
        return "whole" if value_of(label).is_integer() else "fraction"
    return "word" if any(map(str.isalnum, label)) else "symbol"


def _strays(counts: Counter[str], sample: set[str]) -> list[str]:
    """The labels that are no class. `sample` has those of the sample submission."""
    kinds = {name: _kind(name) for name in counts}
    usual = np.median(list(counts.values()))
    usual = max(usual, np.median([n for n in counts.values() if n >= usual]))  # strays may be many
    common = {name for name, n in counts.items() if n > max(usual / 4, 1) or usual < 4}
    numbers = [name for name in counts if is_number(name)]
    others = {n for n in counts if not (is_number(n) or GAP.fullmatch(n) or _DOUBT.fullmatch(n))}
    rows = [sum(counts[name] for name in names) for names in (numbers, others)]
    are_numbers, named = len(numbers) > 1 and rows[0] > rows[1], others & common
    has_numbers_only = bool(sample) and all(map(is_number, sample))

    def is_stray(name: str) -> bool:
        kin = [other for other in counts if kinds[other] == kinds[name] and other != name]
        if GAP.fullmatch(name):
            return are_numbers or bool(counts[name] <= usual / 2)
        if are_numbers and not is_number(name):
            # Beside digits, letters or signs may be classes too, as in EMNIST or a formula.
            if len(name) == 1 and name != "?" and any(len(n) == 1 for n in named & set(kin)):
                return False
            is_ruled_out = has_numbers_only and kinds[name] == "word" and len(named) < 3
            return name not in named or is_ruled_out or counts[name] == 1
        if name in common:
            return False
        is_alone = counts[name] <= 2 or not kin or kinds[name] == "symbol"
        is_unlike = is_alone and not common & set(kin)
        return is_unlike or (counts[name] <= 2 and len(common) > 1 and common <= sample)

    shown = sample if len(sample) > 1 else set()  # one value throughout is a placeholder
    return [name for name in counts if name not in shown and is_stray(name)]


def check_labels(
    file: object,
    labels: Sequence[str],
    line_numbers: Sequence[int],
    classes: Iterable[str] = (),
    sample: Iterable[str] = (),
) -> None:
    """Refuses labels that are missing or mistyped. Known `classes` are neither."""
    counts = Counter(labels)
    if "" in counts:
        raise UserError(
            f"{file}, line {line_numbers[labels.index('')]}: the label is missing. "
            "Give the row its label, or remove it."
        )
    if len(counts) > MOST_CLASSES:  # which is refused for itself
        return
    known = set(classes)
    if strays := [name for name in _strays(counts, set(sample) - {""}) if name not in known]:
        listed = [f"{n[:30]!r} ({counts[n]:,} of {len(labels):,} rows)" for n in strays[:8]]
        raise UserError(
            f"{file}, line {line_numbers[labels.index(strays[0])]}: {', '.join(listed)}"
            f"{', …' if strays[8:] else ''}: not like the other labels, so missing or mistyped. "
            "Mend or remove those rows. If it is a class, write it into a row of "
            "sample_submission.csv."
        )


def _natural_order(name: str) -> list[tuple[int, float | str]]:
    """A sort key that puts -1 before 2 before 10, and class2 before class10."""
    parts = [name] if is_number(name) else re.findall(r"\d+|\D+", name)
    return [(0, value_of(part)) if is_number(part) else (1, part) for part in parts]


def in_order(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(sorted(names), key=_natural_order))


def number_classes(file: object, labels: np.ndarray) -> tuple[tuple[str, ...], np.ndarray]:
    """The classes in order, and each row's position among them."""
    names, positions = np.unique(labels, return_inverse=True)
    if not 2 <= len(names) <= MOST_CLASSES:
        found = f"every label is {str(names[0])!r}" if len(names) == 1 else f"{len(names):,} labels"
        raise UserError(
            f"{file}: {found}, where 2 to {MOST_CLASSES:,} different ones are needed. Check that "
            "the file is whole; if another column holds the labels, name it with --label-column."
        )
    classes = in_order(names.tolist())
    return classes, np.array([classes.index(name) for name in names])[positions]
