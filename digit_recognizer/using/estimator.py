"""The recipes as a scikit-learn classifier. It writes no run: the caller does the splitting."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, check_random_state, column_or_1d

from ..core.errors import UserError
from ..core.plan import MemberId, Plan, plans_for
from ..core.progress import unwatched
from ..core.recipe import Recipe
from ..core.task import Task
from ..core.turns import to_the_end
from ..datasets.arrays import pixels_of
from ..datasets.in_memory import columns_of
from ..datasets.layout import Expected
from ..datasets.loading import parse_shape
from ..engine.device import choose_device
from ..engine.encoding import Encoder
from ..engine.trainer import MOST_THREADS
from ..engine.workers import cores
from ..learners.learner import Learner
from ..learners.own_code import plain_settings
from ..learners.own_model import ModelSource, OwnModel


def _values_of(X: Any) -> np.ndarray:
    values = columns_of("X", X, Expected())[0]
    if values.dtype.kind not in "buif" or values.ndim < 2 or not np.isfinite(values).all():
        raise UserError("X: give a row of numbers for each image, with none missing.")
    return values


def _span_of(values: np.ndarray) -> tuple[float, float]:
    """What stands for black and for white. A scaler may have moved the pixels anywhere."""
    low, high = float(values.min()), float(values.max())
    if low >= 0 and high <= 255:
        return 0, 1 if high <= 1.001 else 255
    low, high = np.quantile(values[:: len(values) // 2000 + 1], [0.001, 0.99]).tolist()
    return low, max(high, low + 1e-6)


class ImageClassifier(ClassifierMixin, BaseEstimator):
    """Trains `members` networks on all the rows that `fit` gets. `settings` change the recipe."""

    def __init__(
        self,
        recipe: str = "quick",
        settings: Mapping[str, object] | None = None,
        *,
        shape: str | tuple[int, ...] | None = None,
        model: ModelSource | None = None,
        members: int = 1,
        random_state: int | np.random.RandomState | None = 0,
        device: str = "auto",
    ) -> None:
        self.recipe, self.settings, self.shape, self.model = recipe, settings, shape, model
        self.members, self.random_state, self.device = members, random_state, device

    def _images(self, values: np.ndarray) -> np.ndarray:
        low, high = self.span_
        if (low, high) == (0, 255) and values.dtype.kind == "f" and values.max() <= 1.001:
            high = 1
        elif (low, high) == (0, 1) and np.quantile(values[:1000], 0.95) > 2:
            high = 255
        shape = parse_shape(self.shape) if isinstance(self.shape, str) else self.shape
        scaled = ((values.astype(np.float32) - low) * (255 / (high - low))).clip(0, 255)
        return pixels_of("X", scaled.round().astype(np.uint8), shape, is_scaled=True)

    def fit(self, X: Any, y: Any) -> ImageClassifier:
        values, labels = _values_of(X), column_or_1d(y)
        check_classification_targets(labels)
        if labels.shape != (len(values),) or len(np.unique(labels)) < 2:
            raise UserError("y: give one class for each row of X, and at least two different ones.")
        self.classes_, labels = np.unique(labels, return_inverse=True)
        self.span_, self.n_features_in_ = _span_of(values), values[0].size
        images = self._images(values)
        task = Task(images, labels, tuple(map(str, self.classes_)), images[:0], np.array([], str))
        own = OwnModel.find(self.model) if self.model else None
        settings, code = plain_settings([*(self.settings or {}).items()])
        if self.members < 1:
            raise UserError(f"members={self.members}: give at least 1.")
        first_seed = int(check_random_state(self.random_state).randint(2**31))
        base = Plan(Recipe(), "all-rows", 1, first_seed, self.members)
        looks = "small" if task.is_photographic else "", max(task.shape[1:]), task.is_drawn
        (plan,) = plans_for(base, [self.recipe], settings, [own.identity] if own else [], *looks)
        device = "cpu" if plan.recipe.engine == "numpy" else choose_device(self.device)
        self.learner_ = Learner.on(task, plan.recipe, own, device)
        learner = replace(self.learner_, code=code, threads=min(cores(), MOST_THREADS))
        rows = Encoder(learner).inputs(images, tta=True), labels
        seeds = (plan.seed_of(MemberId(0, member)) for member in range(self.members))
        fits = (to_the_end(learner.fit(rows, None, seed, unwatched)) for seed in seeds)
        self.weights_ = [model.weights() for model, _, _ in fits]
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Uncalibrated, as no rows were held out: CalibratedClassifierCV can add that."""
        check_is_fitted(self)
        images = self._images(_values_of(X))
        if images.shape[1:] != self.learner_.shape:
            raise UserError(f"X: images of {images.shape[1:]}, but fit had {self.learner_.shape}.")
        learner = replace(self.learner_, threads=min(cores(), MOST_THREADS))
        inputs = Encoder(learner).inputs(images)
        with learner.seeded():
            found = [learner.restore(weights).predict(inputs) for weights in self.weights_]
        average = np.mean(found, 0, dtype=float)
        return average / average.sum(1, keepdims=True)

    def predict(self, X: Any) -> np.ndarray:
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]
