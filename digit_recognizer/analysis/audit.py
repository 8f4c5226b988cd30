"""What is in the data, and what is odd about it."""

from dataclasses import dataclass

import numpy as np
import scipy

from ..core import Result
from ..core.recipe import Recipe
from ..core.task import Task
from ..datasets.grouping import Overlap, copy_groups, groups_of, is_blank, overlap_of
from ..learners.learner import Learner
from ..stats.paired import holm_p

BLOCK = 4096  # rows turned into floats at a time
TRAITS = ("ink", "centre across", "centre down", "spread across", "spread down")


@dataclass(frozen=True)
class Shift:
    """One trait of the test images against the training images."""

    trait: str
    distance: float  # Kolmogorov-Smirnov's: the largest gap between the two distributions
    p: float  # Holm-adjusted over the traits


@dataclass(frozen=True, repr=False)
class Preview(Result):
    task: Task
    groups: int
    recipe: str
    originals: np.ndarray  # one of each of the first ten classes
    augmented: np.ndarray  # five variants of each


@dataclass(frozen=True, repr=False)
class Audit(Result):
    task: Task
    overlap: Overlap
    counts: np.ndarray
    histogram: np.ndarray  # of the 256 pixel values
    constant_pixels: np.ndarray  # a mask shaped like an image
    class_means: np.ndarray
    blank_rows: np.ndarray
    blank_test_rows: np.ndarray
    repeated_rows: np.ndarray  # each repeats an earlier row's image
    near_copies: np.ndarray  # each is a shifted, warped or noisy copy of an earlier row's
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


def _first_of_its_kind(kinds: np.ndarray) -> np.ndarray:
    _, first, kind_of = np.unique(kinds, return_index=True, return_inverse=True)
    return first[kind_of]


def preview(task: Task, recipe: Recipe) -> Preview:
    rows = np.unique(task.labels, return_index=True)[1][:10]
    drawn = Learner(recipe, task.shape, len(task.classes)).preview(
        task.train_images, np.tile(rows, 5)
    )
    return Preview(
        task, len(np.unique(groups_of(task))), recipe.name, task.train_images[rows], drawn
    )


def audit(task: Task) -> Audit:
    images, labels, keys = task.train_images, task.labels, task.train_keys
    flat = images.reshape(len(images), -1)
    means = np.stack([images[labels == c].mean(0) for c in range(len(task.classes))])
    original, rows = _first_of_its_kind(keys), np.arange(len(keys))
    conflicted = np.unique(original[labels != labels[original]])

    train_traits, test_traits, shifts = _traits(images), _traits(task.test_images), []
    if len(task.test_images):
        tests = [
            scipy.stats.ks_2samp(*pair) for pair in zip(train_traits, test_traits, strict=True)
        ]
        adjusted = holm_p([test.pvalue for test in tests])
        shifts = [
            Shift(trait, float(test.statistic), float(p))
            for trait, test, p in zip(TRAITS, tests, adjusted, strict=True)
        ]
    return Audit(
        task,
        overlap_of(task),
        counts=np.bincount(labels),
        histogram=np.sum([np.bincount(b.ravel(), minlength=256) for b in _blocks(flat)], 0),
        constant_pixels=images.min(0) == images.max(0),
        class_means=means,
        blank_rows=np.flatnonzero(is_blank(images)),
        blank_test_rows=np.flatnonzero(is_blank(task.test_images)),
        repeated_rows=np.flatnonzero(original != rows),
        near_copies=np.flatnonzero(
            (original == rows) & (_first_of_its_kind(copy_groups(task)) != rows)
        ),
        conflicting_rows=[np.flatnonzero(original == row).tolist() for row in conflicted],
        likeness=_likeness(flat, labels, means),
        train_traits=train_traits,
        test_traits=test_traits,
        shifts=shifts,
    )
