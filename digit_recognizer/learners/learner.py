"""The one way in to every kind of model. torch is imported only once one is built."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np

from ..core.history import Epoch
from ..core.progress import Advance, unwatched
from ..core.recipe import Recipe
from . import Rows, Weights
from .own_model import OwnModel

if TYPE_CHECKING:
    from .classifier import Classifier


class Model(Protocol):
    """Bytes in and probabilities out, with its preprocessing inside."""

    def predict(self, images: np.ndarray, *, on_batch: Advance = ...) -> np.ndarray: ...
    def predict_with_tta(
        self, images: np.ndarray, plain: np.ndarray, on_batch: Advance = ...
    ) -> np.ndarray: ...
    def weights(self) -> Weights: ...


@dataclass(frozen=True)
class Learner:
    """Trains the recipe's layers, in torch or in NumPy, or a user's own network."""

    recipe: Recipe
    shape: tuple[int, ...]
    classes: int
    own: OwnModel | None = None
    device: str = "cpu"

    def seeded(self, seed: int = 0) -> AbstractContextManager[None]:
        """Within it, the numbers depend on the recipe, the rows and this seed alone."""
        from .isolation import isolated

        return isolated(seed, self.device)

    def _build(self) -> "Classifier":
        from .classifier import Classifier

        return Classifier(self.recipe, self.shape, self.classes, self.own)

    def fit(
        self, train: Rows, watch: Rows | None, seed: int, on_batch: Advance = unwatched
    ) -> tuple[Model, list[Epoch], int]:
        """The model, its history, and the number of the epoch that it is from."""
        from .loop import fit

        with self.seeded(seed):
            (model := self._build()).adapt_to(train[0])
            return model, *fit(model.on(self.device), train, watch, on_batch)

    def restore(self, weights: Weights | None = None) -> Model:
        """Without weights it is untrained, which will do for timing."""
        with self.seeded():
            model = self._build()
            model.load_weights(weights or model.weights())
            return model.on(self.device)

    def size(self) -> int:
        """Its number of weights. Raises if it cannot be built for these images."""
        with self.seeded():
            return sum(weights.numel() for weights in self._build().parameters())

    def preview(self, images: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """These rows of the training images, as a step would see them."""
        import torch

        with self.seeded():
            (model := self._build()).adapt_to(images)
            return model.augmented(torch.from_numpy(images[rows])).numpy()
