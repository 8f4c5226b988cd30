"""Stratified folds that keep identical images together."""

import numpy as np

from ..errors import UserError

SPLIT_FOLDS = 10  # a 90/10 split holds out the first of ten folds


def assign_folds(keys: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """Each row's fold, from the images' digests and labels alone: no seed, no library's shuffle.

    Distinct images are lined up by class, in the random order of their digests, and dealt round.
    (StratifiedGroupKFold takes seconds, refuses small classes and differs between versions.)
    """
    distinct, group_of = np.unique(keys, return_inverse=True)
    group_labels = np.full(len(distinct), labels.max())
    np.minimum.at(group_labels, group_of, labels)
    folds = np.empty(len(distinct), np.int64)
    folds[np.argsort(group_labels, kind="stable")] = np.arange(len(distinct)) % count
    return folds[group_of]


def require_enough_rows(keys: np.ndarray, folds: int, source: str) -> None:
    distinct, needed = len(np.unique(keys)), max(folds, 6)
    if distinct < needed:
        raise UserError(
            f"{source}: {distinct} different images, where training needs at least {needed}. "
            "Use more rows, or fewer --folds."
        )
