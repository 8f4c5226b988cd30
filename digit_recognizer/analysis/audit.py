"""What is in the data, and what is odd about it."""

from dataclasses import dataclass

import numpy as np
import scipy

from ..core import Result
from ..core.pictures import squares, to_show
from ..core.plan import Plan
from ..core.task import Task, strata_of
from ..datasets.grouping import Overlap, copy_groups, groups_of, is_blank, overlap_of
from ..engine.encoding import Encoder
from ..engine.trainer import Trainer
from ..stats.paired import holm_p
from ..stats.scores import accuracy, marks

BLOCK = 4096  # rows turned into floats at a time
TRAITS = ("ink", "centre across", "centre down", "spread across", "spread down")
PHOTO_TRAITS = ("brightness", "contrast", "colourfulness", "warmth", "texture")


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
    plan: Plan
    originals: np.ndarray  # one of each of the first ten classes
    augmented: np.ndarray  # five variants of each, or the one that a backbone sees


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


def _photo_traits(images: np.ndarray) -> np.ndarray:
    def traits(block: np.ndarray) -> list[np.ndarray]:
        grey, colours = block.mean(1, dtype=np.float32), block.mean((2, 3))
        texture = np.abs(np.diff(grey)).mean((1, 2))
        vivid, warmth = np.ptp(block, axis=1).mean((1, 2)), colours[:, 0] - colours[:, -1]
        return [colours.mean(1), grey.std((1, 2)), vivid, warmth, texture]

    return np.hstack([traits(block) for block in _blocks(images)])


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


def preview(trainer: Trainer) -> Preview:
    task, plan = trainer.as_read or trainer.task, trainer.plans[0]
    rows = np.unique(strata_of(task.labels), return_index=True)[1][:10]
    recipe, originals = plan.trained[0].recipe, to_show(task.train_source[rows])
    learner = trainer.learner(recipe)
    if recipe.backbone:
        drawn = squares(task.train_source[rows], originals.shape[2])
    elif task.train_pictures:
        drawn = learner.preview(
            Encoder(learner).inputs(task.train_source[rows]), np.tile(range(len(rows)), 5)
        )
    else:
        drawn = learner.preview(task.train_images, np.tile(rows, 5))
    return Preview(task, len(np.unique(groups_of(task))), plan, originals, drawn)


def audit(task: Task) -> Audit:
    images, labels, keys = task.train_images, task.labels, task.train_keys
    flat = images.reshape(len(images), -1)
    members = marks(labels, len(task.classes)).T
    means = np.stack([images[own].sum(0) / max(own.sum(), 1) for own in members])
    original, rows = _first_of_its_kind(keys), np.arange(len(keys))
    conflicted = np.unique(original[~accuracy(labels, labels[original])])

    names, traits = (PHOTO_TRAITS, _photo_traits) if task.is_photographic else (TRAITS, _traits)
    train_traits, test_traits, shifts = traits(images), traits(task.test_images), []
    if len(task.test_images):
        tests = [
            scipy.stats.ks_2samp(*pair) for pair in zip(train_traits, test_traits, strict=True)
        ]
        adjusted = holm_p([test.pvalue for test in tests])
        shifts = [
            Shift(trait, float(test.statistic), float(p))
            for trait, test, p in zip(names, tests, adjusted, strict=True)
        ]
    return Audit(
        task,
        overlap_of(task),
        counts=members.sum(1),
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
        likeness=_likeness(flat, strata_of(labels), means),
        train_traits=train_traits,
        test_traits=test_traits,
        shifts=shifts,
    )
