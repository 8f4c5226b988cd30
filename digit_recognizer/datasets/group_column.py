"""The column that names each row's writer or patient."""

import re
from collections import Counter

import numpy as np

from ..core.errors import UserError
from ..core.progress import note
from .columns import GROUP_NAMES, PERSON_NAMES, ROW_NUMBER_NAMES, is_named
from .labels import GAP
from .layout import Expected
from .tables import ImageRows

FEWEST_GROUPS = 5


def group_cells(rows: ImageRows, column: str) -> np.ndarray | None:
    """With `NA` left blank: rows whose writer is not known are not by one writer."""
    if not column or column not in rows.others:
        return None
    return np.array(["" if GAP.fullmatch(cell) else cell for cell in rows.others[column]], str)


def _could_group(cells: np.ndarray, labels: np.ndarray) -> bool:
    """Holding out a class's other name, or its superclass, would leave nothing to learn from."""
    pairs = Counter(zip(labels.tolist(), cells.tolist(), strict=True))
    in_its_largest_group = {label: rows for (label, _), rows in reversed(pairs.most_common())}
    repeats = 1 < len(set(cells.tolist()) - {""}) < np.sum(cells != "")
    return repeats and sum(in_its_largest_group.values()) <= 0.8 * len(cells)


def group_column(file: object, train: ImageRows, labels: np.ndarray, expected: Expected) -> str:
    """The column asked for, or one that evidently names who or what several images come from."""
    if (expected.group or "").casefold() == "none":
        return ""
    if expected.group:
        for name in filter(expected.is_group, train.others):
            return name
        raise UserError(
            f"{file}: --group {expected.group} is none of its columns beside the label and "
            f"the images ({', '.join(train.others) or 'it has none'}). Give one, or `none`."
        )
    counts = {
        name: len(set(cells.tolist()))
        for name, cells in train.others.items()
        if not is_named(ROW_NUMBER_NAMES, name) and _could_group(cells, labels)
    }
    enough = [
        name for name in sorted(counts, key=counts.__getitem__) if counts[name] >= FEWEST_GROUPS
    ]
    evident = [
        name for kind in (PERSON_NAMES, GROUP_NAMES) for name in enough if is_named(kind, name)
    ]
    evident += [name for name in enough if re.search(r"(^|[\W_])(id|ID)$|[a-z]I[dD]$", name)]
    for name in [name for name in counts if name not in evident[:1]][:3]:
        note(
            f"{file}: its column {name} is not used. If it names a writer or a patient, "
            "give it as --group, or the score will flatter."
        )
    return evident[0] if evident else ""
