"""Which fold holds each row out: stratified, with whole groups together."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .task import digest

TENTH = 10  # a 90/10 split holds out the first of ten folds


@dataclass(frozen=True, eq=False)
class Split:
    folds: np.ndarray  # -1 for rows that no member holds out
    groups: np.ndarray  # rows that are not independent share a number
    keys: np.ndarray  # each image's digest, by which other data finds its rows here

    @cached_property
    def digest(self) -> str:
        return digest(self.folds.astype("<i8"), self.groups.astype("<i8"), self.keys)

    @cached_property
    def torn(self) -> np.ndarray:
        """The rows whose group lies in several folds, as can happen in a run of format 1 or 2."""
        lowest, highest = span(self.groups, self.folds)
        return (lowest != highest)[self.groups]


def rows_of(keys: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Where each of these images is among the others, or -1."""
    order = among.argsort(kind="stable")
    rows = order.take(np.searchsorted(among, keys, sorter=order), mode="clip")
    return np.where(among[rows] == keys, rows, -1)


def span(groups: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each group's lowest and highest value."""
    lowest, highest = np.full((2, groups.max() + 1), [[values.max()], [values.min()]], values.dtype)
    np.minimum.at(lowest, groups, values)
    np.maximum.at(highest, groups, values)
    return lowest, highest


def deal_images(keys: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """Distinct images are lined up by class, in the random order of their digests, and dealt round.

    So there is no seed. (StratifiedGroupKFold takes seconds, refuses small classes and differs
    between versions.)
    """
    image_of = np.unique(keys, return_inverse=True)[1]
    line = np.argsort(span(image_of, labels)[0], kind="stable")
    return line.argsort()[image_of] % count


def deal(
    keys: np.ndarray,
    labels: np.ndarray,
    groups: np.ndarray,
    count: int,
    earlier: np.ndarray | None = None,
) -> np.ndarray:
    """Each row's fold. A group keeps its `earlier` fold (-1: a new row), whatever its labels."""
    groups = np.unique(groups, return_inverse=True)[1]
    first_key, last_key = span(groups, keys)
    if earlier is not None:
        fold_of = span(groups, earlier)[1]
        fold_of[fold_of != span(groups, np.where(earlier < 0, count, earlier))[0]] = -1
    else:
        fold_of = span(groups, deal_images(keys, labels, count))[0]
        fold_of[first_key != last_key] = -1
    if count - len(set(fold_of.tolist()) - {-1}) > np.sum(fold_of < 0):  # a fold would stay empty
        fold_of[:] = -1

    # The others go, the largest first, to the fold that has the least of their classes.
    sizes, shares = np.bincount(groups), 1 / np.bincount(labels)[labels]
    load, is_placed = np.zeros((count, labels.max() + 1)), fold_of[groups] >= 0
    np.add.at(load, (fold_of[groups][is_placed], labels[is_placed]), shares[is_placed])
    by_group, ends, waiting = groups.argsort(), sizes.cumsum(), np.flatnonzero(fold_of < 0)
    for group in waiting[np.lexsort((first_key[waiting], -sizes[waiting]))]:
        rows = by_group[ends[group] - sizes[group] : ends[group]]
        need = load[:, labels[rows]].sum(1).round(9)
        fold_of[group] = np.lexsort((load.sum(1).round(9), need))[0]
        np.add.at(load[fold_of[group]], labels[rows], shares[rows])
    return fold_of[groups]
