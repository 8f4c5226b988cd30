"""The one way in to every kind of model. torch is imported only once one is built."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from ..core.errors import DivergedError, UserError, first_line, is_out_of_memory
from ..core.history import Epoch
from ..core.progress import Advance, note, unwatched
from ..core.recipe import Recipe
from ..core.task import Task
from ..core.turns import Turns
from . import Rows, Weights
from .class_weights import class_weights
from .head import Head
from .own_code import OwnCode
from .own_model import OwnModel

if TYPE_CHECKING:
    from .classifier import Classifier
    from .tuning import Tuned

SIDE_FROM_SCRATCH = 64  # at which a network without a backbone sees photos, unless `size` says
# In multiplications: what augmenting and stepping take on a CPU, and a small backbone's last block.
AROUND_THE_LAYERS, BACKBONE_COST = 1_300_000, 500_000_000


class Model(Protocol):
    """Bytes, or what engine/encoding.py made of them, in; and probabilities out."""

    def predict(self, images: Any, *, on_batch: Advance = ...) -> np.ndarray: ...
    def predict_with_tta(
        self, images: Any, plain: np.ndarray, on_batch: Advance = ...
    ) -> np.ndarray: ...
    def weights(self) -> Weights: ...


@dataclass(frozen=True)
class Learner:
    """Trains the recipe's layers, in torch or in NumPy; a user's own network; or on a backbone."""

    recipe: Recipe
    shape: tuple[int, ...]
    classes: int
    own: OwnModel | None = None
    device: str = "cpu"
    are_tags: bool = False
    code: Mapping[str, OwnCode] = field(default_factory=dict)  # by identity; only for training
    threads: int = 1

    @classmethod
    def on(
        cls, task: Task, recipe: Recipe, own: OwnModel | None = None, device: str = "cpu"
    ) -> Learner:
        if task.has_tags and recipe.engine == "numpy":
            raise UserError("engine=numpy takes one class a row, not tags. --set engine=torch.")
        side = recipe.size or SIDE_FROM_SCRATCH
        shape = (3, side, side) if task.train_pictures else task.shape
        return cls(recipe, shape, len(task.classes), own, device, task.has_tags)

    def seeded(self, seed: int = 0) -> AbstractContextManager[None]:
        """Within it, the numbers depend on the recipe, the rows and this seed alone."""
        if self.recipe.is_frozen:  # it needs no torch, and has a generator of its own
            return nullcontext()
        from .isolation import isolated

        return isolated(seed, self.device, self.threads)

    @property
    def half(self) -> str:
        """The name of the 16-bit numbers that it trains in, if any."""
        if self.recipe.is_frozen:
            return ""
        from .precision import half_for_training

        return str(half_for_training(self.recipe, self.device) or "").removeprefix("torch.")

    def _build(self) -> Classifier:
        from .classifier import Classifier

        return Classifier(self.recipe, self.shape, self.classes, self.own, self.are_tags)

    def _tuned(self) -> Tuned:
        from .tuning import Tuned

        return Tuned(self.recipe, self.classes, self.are_tags, self.device)

    def fit(
        self, train: Rows, watch: Rows | None, seed: int, on_batch: Advance = unwatched
    ) -> Turns[tuple[Model, list[Epoch], int]]:
        """The model, its history, and the number of the epoch that it is from."""
        if self.recipe.is_frozen:
            head, epoch = Head.fit(self.recipe, self.classes, train, watch, seed)
            on_batch(len(train[1]))
            return head, [epoch], 1
        from .lesson import Lesson
        from .loop import training

        with self.seeded(seed):
            lesson = Lesson(self.recipe, self.code).on(train[1], self.classes, self.device)
            model: Classifier | Tuned
            if self.recipe.backbone:
                model = self._tuned().start_at(train[1])
            else:
                (model := self._build()).adapt_to(train[0])
                model.on(self.device)
            try:
                history, kept = yield from training(model, train, watch, on_batch, lesson)
                return model, history, kept
            except (DivergedError, RuntimeError, TypeError) as error:
                if not lesson.half or is_out_of_memory(error) or "CUDA error" in str(error):
                    raise
                cause = first_line(error).partition(". ")[0]
                note(f"A model starts again with precision=full. In 16 bits: {cause}")
        in_full = replace(self, recipe=replace(self.recipe, precision="full"))
        return (yield from in_full.fit(train, watch, seed, on_batch))

    def restore(self, weights: Weights | None = None) -> Model:
        """Without weights it is untrained, which will do for timing."""
        if self.recipe.is_frozen:
            return Head(weights or {}, self.are_tags)
        with self.seeded():
            model = self._tuned() if self.recipe.backbone else self._build().on(self.device)
            model.load_weights(weights or model.weights())
            return model

    def size(self) -> int:
        """Its number of weights. Raises if it cannot be built for these images."""
        with self.seeded():
            model = self._tuned() if self.recipe.backbone else self._build()
            return sum(weights.numel() for weights in model.parameters())

    def cost(self) -> int:
        """Of one image's pass, against other learners': its multiplications, and a fixed part."""
        if self.recipe.backbone:
            return BACKBONE_COST
        with self.seeded():
            return AROUND_THE_LAYERS + self._build().multiplications()

    def check(self, labels: np.ndarray) -> None:
        """Raises now what its class weights or a user's code would raise at the first step."""
        recipe = self.recipe
        if recipe.class_weights != "none":
            class_weights(recipe, labels, self.classes)
        if recipe.code:
            from .lesson import Lesson

            with self.seeded():
                Lesson(recipe, self.code).rehearse(self.shape, labels[:4], self.classes)

    def preview(self, images: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """These rows of the training images, as a step would see them."""
        import torch

        from .lesson import Lesson

        with self.seeded():
            (model := self._build()).adapt_to(images)
            drawn = Lesson(self.recipe, self.code).transformed(torch.from_numpy(images[rows]))
            return model.augmented(drawn).numpy()
