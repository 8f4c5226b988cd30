"""What is in the data, and what is odd about it."""

from dataclasses import dataclass

import numpy as np
from scipy import stats
from statsmodels.stats.multitest import multipletests

from .competition import Competition

BLOCK = 4096  # rows turned into floats at a time
TRAITS = ("ink", "centre across", "centre down", "spread across", "spread down")


@dataclass(frozen=True)
class Shift:
    """One trait of the test images against the training images."""

    trait: str
    distance: float  # Kolmogorov-Smirnov's: the largest gap between the two distributions
    p: float  # Holm-adjusted over the traits


@dataclass(frozen=True)
class Audit:
    counts: np.ndarray
    histogram: np.ndarray  # of the 256 pixel values
    constant_pixels: np.ndarray  # a mask shaped like an image
    class_means: np.ndarray
    blank_rows: np.ndarray
    blank_test_rows: np.ndarray
    repeated_rows: np.ndarray  # each repeats an earlier row's image
    conflicting_rows: list[list[int]]  # identical images with different labels
    likeness: np.ndarray  # each image's correlation with its class's mean
    train_traits: np.ndarray
    test_traits: np.ndarray
    shifts: list[Shift]

    @property
    def mean(self) -> float:
        return float(np.average(np.arange(256), weights=self.histogram))

    @property
    def deviation(self) -> float:
        return float(np.average((np.arange(256) - self.mean) ** 2, weights=self.histogram) ** 0.5)

    @property
    def least_typical(self) -> np.ndarray:
        return np.argsort(self.likeness, kind="stable")[:30]


def _blocks(array: np.ndarray) -> list[np.ndarray]:
    return np.array_split(array, len(array) // BLOCK + 1)


def _traits(images: np.ndarray) -> np.ndarray:
    profiles = [
        np.vstack([block.sum((1, other), dtype=np.uint32) for block in _blocks(images)])
        for other in (2, 3)
    ]
    ink = profiles[0].sum(1)
    centres, spreads = [], []
    for profile in profiles:
        position, shares = np.arange(profile.shape[1]), profile / np.maximum(ink, 1)[:, None]
        centres.append(shares @ position)
        spreads.append(np.sqrt(np.maximum(shares @ position**2 - centres[-1] ** 2, 0)))
    return np.stack([ink / np.prod(images.shape[1:]), *centres, *spreads])


def _likeness(flat: np.ndarray, labels: np.ndarray, means: np.ndarray) -> np.ndarray:
    def unit(rows: np.ndarray) -> np.ndarray:
        centred = rows.astype(np.float32) - rows.mean(1, keepdims=True, dtype=np.float32)
        return centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-6)

    directions = unit(means.reshape(len(means), -1))
    pairs = zip(_blocks(flat), _blocks(labels), strict=True)
    return np.hstack([np.einsum("ij,ij->i", unit(rows), directions[own]) for rows, own in pairs])


def _blank(images: np.ndarray) -> np.ndarray:
    return np.flatnonzero(images.min((1, 2, 3)) == images.max((1, 2, 3)))


def audit(competition: Competition) -> Audit:
    images, labels, keys = competition.train_images, competition.labels, competition.train_keys
    flat = images.reshape(len(images), -1)
    means = np.stack([images[labels == c].mean(0) for c in range(len(competition.classes))])
    _, first, group_of = np.unique(keys, return_index=True, return_inverse=True)
    original = first[group_of]
    conflicted = np.unique(original[labels != labels[original]])

    train_traits, test_traits, shifts = _traits(images), _traits(competition.test_images), []
    if len(competition.test_images):
        tests = [stats.ks_2samp(*pair) for pair in zip(train_traits, test_traits, strict=True)]
        adjusted = multipletests([test.pvalue for test in tests], method="holm")[1]
        shifts = [
            Shift(trait, float(test.statistic), float(p))
            for trait, test, p in zip(TRAITS, tests, adjusted, strict=True)
        ]
    return Audit(
        counts=np.bincount(labels),
        histogram=np.sum([np.bincount(b.ravel(), minlength=256) for b in _blocks(flat)], 0),
        constant_pixels=images.min(0) == images.max(0),
        class_means=means,
        blank_rows=_blank(images),
        blank_test_rows=_blank(competition.test_images),
        repeated_rows=np.flatnonzero(original != np.arange(len(images))),
        conflicting_rows=[np.flatnonzero(original == row).tolist() for row in conflicted],
        likeness=_likeness(flat, labels, means),
        train_traits=train_traits,
        test_traits=test_traits,
        shifts=shifts,
    )
