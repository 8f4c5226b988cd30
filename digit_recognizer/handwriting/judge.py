"""A second opinion on digits, which knows what the run's network never saw.

That network takes a continental 1 for a 7, and has no way to say "not a digit". So a very small
one is fitted, in NumPy, to some of the run's images and to sketches. It is kept in the cache.
"""

import contextlib
from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy.special import softmax

from ..core import CACHE
from ..core.errors import UserError
from ..core.files import UNREADABLE, read_arrays, write_arrays
from ..core.task import digest
from .sketches import DIGITS, DOODLES, LETTERS, scribbled, sketched, touching

VERSION = 1  # of the fitting: what an earlier one has left in the cache is not used
ROWS = 4_000  # of the run's images. More add time, and no accuracy.
OTHER, TOUCHING = 10, 11  # the columns after the ten digits
_SIDE, _CELLS, _HIDDEN, _EPOCHS, _BATCH = 24, 6, 256, 20, 128


@dataclass(frozen=True, eq=False)
class Judge:
    middle: np.ndarray  # of the features
    first: np.ndarray
    second: np.ndarray

    def chances(self, inks: np.ndarray) -> np.ndarray:
        """Of each digit, of OTHER and of TOUCHING, for N×H×W of light ink on black."""
        hidden = np.maximum((_features(inks) - self.middle) @ self.first, 0)
        return softmax(hidden @ self.second, axis=1)


def judge_of(inks: np.ndarray, labels: np.ndarray) -> Judge | None:
    """None if these are not the digits that are sketched: Kannada's are labelled 0 to 9 too."""
    key = digest(VERSION, DIGITS, LETTERS, DOODLES, inks, labels)
    path = CACHE / "handwriting" / f"{key}.npz"
    with contextlib.suppress(*UNREADABLE):
        return Judge(**read_arrays(path))
    rng, real = np.random.default_rng(0), _features(inks)
    usual = np.array([real[labels == digit].sum(0) for digit in range(10)])
    usual /= np.linalg.norm(usual, axis=1, keepdims=True) + 1e-6
    plain = np.array([_features(sketched(f.split(",")[0], 10, rng)).mean(0) for f in DIGITS])
    if np.sum((plain @ usual.T).argmax(1) == range(10)) < 7:
        return None
    rows = max(len(inks), ROWS // 5)
    digits = [sketched(forms, rows // 70 * (forms.count(",") + 1), rng) for forms in DIGITS]
    others = [sketched(LETTERS, rows * 6 // 10, rng), sketched(DOODLES, rows // 8, rng)]
    made = [
        *digits,
        np.concatenate([*others, scribbled(rows // 5, rng)]),
        touching(np.concatenate([inks, *digits]), rows // 3, rng),
    ]
    targets = np.concatenate([labels, np.repeat(range(len(made)), list(map(len, made)))])
    judge = _fitted(np.concatenate([real, *map(_features, made)]), targets, rng)
    with contextlib.suppress(UserError):  # a read-only folder only costs the fitting again
        write_arrays(path, vars(judge), compress=False)
    return judge


def _fitted(features: np.ndarray, targets: np.ndarray, rng: np.random.Generator) -> Judge:
    """One hidden layer, by gradient descent with momentum."""
    middle, spread = features.mean(0), features.std(0).mean()
    inputs, wanted = (features - middle) / spread, np.eye(TOUCHING + 1, dtype=np.float32)[targets]
    shapes = (len(middle), _HIDDEN), (_HIDDEN, TOUCHING + 1)
    first, second = weights = [0.04 * rng.standard_normal(shape, np.float32) for shape in shapes]
    speeds, steps = [0 * first, 0 * second], _EPOCHS * len(inputs) // _BATCH
    # Noise keeps it from learning the sketches by heart. Drawing it anew would be slow.
    noise = 0.7 * rng.standard_normal((15, _BATCH, len(middle)), np.float32)
    for step in range(steps):
        rows = rng.integers(len(inputs), size=_BATCH)
        given = inputs[rows] + noise[step % len(noise)]
        hidden = np.maximum(given @ first, 0)
        error = (softmax(hidden @ second, axis=1) - wanted[rows]) / _BATCH
        slopes = given.T @ (error @ second.T * (hidden > 0)), hidden.T @ error
        for weight, speed, slope in zip(weights, speeds, slopes, strict=True):
            speed[:] = 0.9 * speed + slope + 1e-3 * weight
            weight -= 0.05 * (1 - step / steps) * speed
    return Judge(middle, first / spread, second)


def _features(inks: np.ndarray) -> np.ndarray:
    """How much outline faces each of eight directions, in each cell of a grid."""
    if len(inks) > _BATCH:
        return np.concatenate([_features(half) for half in np.array_split(inks, 2)])
    padded = np.pad(_evened(inks), ((0, 0), (1, 1), (1, 1)))
    down, right = padded[:, 2:] - padded[:, :-2], padded[..., 2:] - padded[..., :-2]
    down = down[..., 2:] + 2 * down[..., 1:-1] + down[..., :-2]
    right = right[:, 2:] + 2 * right[:, 1:-1] + right[:, :-2]
    diagonal, rows, columns = np.minimum(abs(down), abs(right)), down > 0, right > 0
    planes = [(abs(down) - diagonal) * side for side in (rows, ~rows)]
    planes += [(abs(right) - diagonal) * side for side in (columns, ~columns)]
    planes += [1.41 * diagonal * (a & b) for a in (rows, ~rows) for b in (columns, ~columns)]
    offsets = (np.arange(_SIDE)[:, None] + 0.5) * _CELLS / _SIDE - np.arange(_CELLS) - 0.5
    cells = np.exp(-2.5 * offsets**2, dtype=np.float32)
    found = np.sqrt(cells.T @ (np.stack(planes, 1) @ cells)).reshape(len(inks), -1)
    return found / (np.linalg.norm(found, axis=1, keepdims=True) + 1e-6)


def _evened(inks: np.ndarray) -> np.ndarray:
    """Centred and of one size, by the ink's moments. Half of the slant and the narrowness stay."""
    inks = inks.astype(np.float32)
    shares = inks / (inks.sum((1, 2), keepdims=True) + 1e-6)
    y, x = (np.arange(side) + 0.5 for side in inks.shape[1:])
    mean_y, mean_x = shares.sum(2) @ y, shares.sum(1) @ x
    tall, wide = shares.sum(2) @ y**2 - mean_y**2 + 0.3, shares.sum(1) @ x**2 - mean_x**2 + 0.3
    leaning = shares @ x @ y - mean_x * mean_y
    slant = (leaning / tall).clip(-0.7, 0.7) / 2
    wide += slant**2 * tall - 2 * slant * leaning
    width, height = 4.6 * (np.maximum(wide, tall) * [wide, tall]) ** 0.25
    left, top = mean_x - (width + slant * height) / 2, mean_y - height / 2
    maps = np.c_[width / _SIDE, slant * height / _SIDE, left, 0 * top, height / _SIDE, top]
    affine, bilinear = Image.Transform.AFFINE, Image.Resampling.BILINEAR
    return np.array([
        Image.fromarray(ink).transform((_SIDE, _SIDE), affine, map_, bilinear)
        for ink, map_ in zip(inks, maps.tolist(), strict=True)
    ])  # fmt: skip
