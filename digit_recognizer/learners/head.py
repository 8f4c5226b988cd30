"""A classifier on frozen features, in NumPy: kernel ridge regression beside a logistic one.

The first is the more accurate and the second the better calibrated; together they beat both.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy

from ..core.history import Epoch
from ..core.progress import Advance, unwatched
from ..core.recipe import Recipe
from ..stats import scores
from ..stats.decisions import likeliest_of
from . import Rows, Weights
from .class_weights import class_weights

# How many features of each kind a member draws, and their share of a distance. The draw makes
# its seed matter, and keeps its cost the same for any backbone.
KINDS = {"top": (1536, 0.8), "detail": (512, 0.2)}
KERNEL_GAIN, LINEAR_GAIN = 4.8, 0.4  # chosen on held-out training rows of two photo sets
BLOCK = 4096


@dataclass(frozen=True, eq=False)
class Features:
    """Indexed by row, as an array is, but without a copy: they can take a gigabyte."""

    arrays: dict[str, np.ndarray]  # of each kind, views × all rows × features
    rows: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: np.ndarray | slice) -> Features:
        return Features(self.arrays, self.rows[rows])

    def read(self, kind: str, view: int, columns: np.ndarray) -> np.ndarray:
        return self.arrays[kind][view][self.rows].take(columns, 1).astype(np.float32)


def _blocks(count: int) -> Iterator[slice]:
    return (slice(start, start + BLOCK) for start in range(0, count, BLOCK))


def _probabilities(logits: np.ndarray, are_tags: bool) -> np.ndarray:
    return scipy.special.expit(logits) if are_tags else scipy.special.softmax(logits, 1)


def prior_logits(marks: np.ndarray, are_tags: bool) -> np.ndarray:
    share = (marks.sum(0) + 0.5) / (len(marks) + 1)
    return scipy.special.logit(share) if are_tags else np.log(share)


def _kernel(points: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    """A Gaussian of the distance, for points of unit length."""
    found = points @ landmarks.T
    found -= 1
    return np.exp(found, out=found)


def _logistic(points: np.ndarray, marks: np.ndarray, are_tags: bool, ridge: float) -> np.ndarray:
    """Its weights, and below them the biases. They start at each class's frequency."""
    start = np.zeros((points.shape[1] + 1, marks.shape[1]))
    start[-1] = prior_logits(marks, are_tags)
    scale = np.append(np.ones(points.shape[1]), 0.1)[:, None]  # biases are far more sensitive

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        moved = flat.reshape(start.shape)
        weights = (start + scale * moved).astype(np.float32)
        logits = points @ weights[:-1] + weights[-1]
        total = np.logaddexp(0, logits) if are_tags else scipy.special.logsumexp(logits, 1)
        errors = _probabilities(logits, are_tags) - marks
        slope = np.vstack([(errors.T @ points).T, errors.sum(0)]) * scale + ridge * moved
        value = total.sum(dtype=float) - (logits * marks).sum(dtype=float)
        return value + ridge / 2 * np.square(flat).sum(), slope.ravel()

    options = {"maxiter": 25, "maxcor": 5}
    best = scipy.optimize.minimize(
        loss, np.zeros(start.size), jac=True, method="L-BFGS-B", options=options
    )
    return (start + scale * best.x.reshape(start.shape)).astype(np.float32)


def _ridge(
    points: np.ndarray, landmarks: np.ndarray, targets: np.ndarray, ridge: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each landmark's weights, and the biases. Exact if all rows are landmarks; else Nyström's."""
    among, bias = _kernel(landmarks, landmarks), targets.mean(0)
    system, wanted, centre = among, targets - bias, np.zeros(len(among), np.float32)
    steady = ridge
    if len(landmarks) < len(points):
        centre, system, wanted = among.mean(0), ridge * among, 0 * wanted[: len(among)]
        left = np.zeros_like(centre)
        for rows in _blocks(len(points)):
            kernel = _kernel(points[rows], landmarks)
            kernel -= centre  # or its mean would swamp the rest, in 32 bits
            system += kernel.T @ kernel
            wanted += kernel.T @ (targets[rows] - bias)
            left += kernel.sum(0)
        system -= np.outer(left / len(points), left)
        centre += left / len(points)
        steady = 3e-7 * system.trace() + 1e-4
    system[np.diag_indices_from(system)] += steady
    factor = scipy.linalg.cho_factor(system.T, overwrite_a=True, check_finite=False)
    weights = np.ascontiguousarray(scipy.linalg.cho_solve(factor, wanted, check_finite=False))
    return weights, bias - centre @ weights


@dataclass(frozen=True)
class Head:
    arrays: Weights
    are_tags: bool

    @classmethod
    def fit(
        cls, recipe: Recipe, classes: int, train: Rows, watch: Rows | None, seed: int
    ) -> tuple[Head, Epoch]:
        (features, labels), random = train, np.random.default_rng(seed)
        head, marks = cls({}, labels.ndim == 2), scores.marks(labels, classes).astype(np.float32)
        chosen = np.sort(random.permutation(len(labels))[: recipe.landmarks])
        for kind, (most, share) in KINDS.items():
            columns = np.sort(random.permutation(features.arrays[kind].shape[2])[:most])
            sample = features[chosen].read(kind, 0, columns)
            spread = sample.std(0)
            spread = np.maximum(spread, 0.05 * np.median(spread) + 1e-6)
            head.arrays[f"{kind}.columns"], head.arrays[f"{kind}.mean"] = columns, sample.mean(0)
            head.arrays[f"{kind}.scale"] = (share / len(columns)) ** 0.5 / spread
        points = np.empty((len(labels), sum(map(len, head._columns))), np.float32)
        for rows in _blocks(len(labels)):
            points[rows] = head._points(features[rows], 0)
        head.arrays["landmarks"] = points[chosen].astype(np.float16)
        weights, bias = _ridge(points, points[chosen], marks, recipe.ridge)
        linear = _logistic(
            points[:, : len(head._columns[0])], marks, head.are_tags, recipe.ridge / 2
        )
        if recipe.class_weights != "none":  # a weighted fit would move the odds by as much
            bias = bias + np.log(class_weights(recipe, labels, classes)) / KERNEL_GAIN
        head.arrays.update(weights=weights, bias=bias, linear=linear)
        few = chosen[:: len(chosen) // 128 + 1]  # enough to show whether it fits its own rows
        sample = features[few], labels[few]
        return head, Epoch(1, 0.0, *head._marks(sample), *(head._marks(watch) if watch else ()))

    @property
    def _columns(self) -> list[np.ndarray]:
        return [self.arrays[f"{kind}.columns"] for kind in KINDS]

    def _marks(self, rows: Rows) -> tuple[float, float]:
        """The loss and the accuracy."""
        labels, given = rows[1], self.predict(rows[0])
        right = scores.accuracy(labels, likeliest_of(labels, given))
        return float(scores.log_loss(labels, given).mean()), float(right.mean())

    def _points(self, features: Features, view: int) -> np.ndarray:
        parts = [
            (features.read(kind, view, columns) - self.arrays[f"{kind}.mean"])
            * self.arrays[f"{kind}.scale"]
            for kind, columns in zip(KINDS, self._columns, strict=True)
        ]
        points = np.hstack(parts)
        return points / np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-6)

    def predict(
        self, images: Features, view: int = 0, *, on_batch: Advance = unwatched
    ) -> np.ndarray:
        landmarks, linear = self.arrays["landmarks"].astype(np.float32), self.arrays["linear"]
        found = np.empty((len(images), linear.shape[1]), np.float32)
        for rows in _blocks(len(images)):
            points = self._points(images[rows], view)
            fitted = _kernel(points, landmarks) @ self.arrays["weights"] + self.arrays["bias"]
            logits = points[:, : len(linear) - 1] @ linear[:-1] + linear[-1]
            logits = KERNEL_GAIN * (fitted - 0.5) + LINEAR_GAIN * logits
            found[rows] = _probabilities(logits, self.are_tags)
            on_batch(len(points))
        return found

    def predict_with_tta(
        self, images: Features, plain: np.ndarray, on_batch: Advance = unwatched
    ) -> np.ndarray:
        if len(images.arrays["top"]) == 1:
            return plain
        return (plain + self.predict(images, 1, on_batch=on_batch)) / 2

    def weights(self) -> Weights:
        return self.arrays
