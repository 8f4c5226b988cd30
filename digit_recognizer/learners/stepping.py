"""The one training step, on any device, and the preparing of its batches."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from ..core import is_fast_gpu
from .capture import Captured
from .classifier import Classifier
from .lesson import Lesson
from .optimizers import Number, build_optimizers

if TYPE_CHECKING:
    from .tuning import Tuned

# A GPU augments many batches as fast as one. So many at most, with so many pixel values in all:
MOST_BATCHES, MOST_VALUES = 32, 2**24


class Stepper:
    def __init__(self, model: Classifier | Tuned, lesson: Lesson) -> None:
        self.model, self.lesson, recipe = model, lesson, model.recipe
        own_optimizer = lesson.code.get(recipe.optimizer)
        self.optimizers = build_optimizers(model.network, recipe, own_optimizer)
        self.weights = list(model.network.parameters())
        self.batches_at_once, self.captured = 1, None
        if is_fast_gpu(model.device):
            fitting = MOST_VALUES // (recipe.batch_size * model.values_an_image)
            self.batches_at_once = max(1, min(MOST_BATCHES, fitting))
            # The default stream cannot be recorded; engine/lanes.py gives each member its own.
            if not own_optimizer and torch.cuda.current_stream() != torch.cuda.default_stream():
                own = [model.network] * bool(recipe.model) + [lesson.own_loss] * bool(recipe.loss)
                self.captured = Captured(self._step, own)

    def start_epoch(self) -> None:
        if self.captured:
            self.captured.check()

    def close(self) -> None:
        self.model.network.zero_grad()
        if self.captured:
            self.captured.close()

    def _step(self, inputs: Tensor, labels: Tensor, numbers: Sequence[Number]) -> Sequence[Tensor]:
        """`numbers` are all that moves: the images' own share after mixing, and the optimisers'."""
        own_share, *rates = numbers
        for weight in self.weights:
            weight.grad = None
        found = self.model.backpropagate(inputs, labels, own_share, self.lesson)
        with torch.no_grad():
            for index, optimizer in enumerate(self.optimizers):
                optimizer.step(*rates[3 * index : 3 * index + 3])
        return found

    def steps(
        self, inputs: Tensor, labels: Tensor, scheduled: Sequence[tuple[float, float]]
    ) -> tuple[Tensor, Tensor]:
        """One for each batch in `inputs`, at its rate and momentum. Gives the logits and losses."""
        table = [
            [self.lesson.mix(batch), *(n for own in self.optimizers for n in own.numbers(*pair))]
            for batch, pair in zip(inputs, scheduled, strict=True)
        ]
        if self.captured:
            numbers = torch.tensor(table, dtype=torch.float32).to(inputs.device, non_blocking=True)
            logits, losses = zip(
                *map(self.captured, inputs, labels, numbers, strict=True), strict=True
            )
        else:
            logits, losses = zip(*map(self._step, inputs, labels, table, strict=True), strict=True)
        return torch.stack(logits), torch.stack(losses)
