"""Fine-tuning a backbone: its last blocks on kept activations, or all of it on the pictures."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..core.progress import Advance, unwatched
from ..core.recipe import Recipe
from ..stats.scores import marks
from . import Weights
from .augmentation import augment
from .backbone import Backbone
from .classifier import probabilities_of
from .head import prior_logits
from .kept import Kept
from .lesson import Lesson

HEAD_GAIN = 10  # the new head starts from nothing, so it must learn faster than the backbone


class Tuned(nn.Module):
    """The shared loop trains it as it does a Classifier."""

    def __init__(self, recipe: Recipe, classes: int, are_tags: bool, device: str) -> None:
        super().__init__()
        self.recipe, self.are_tags, self.device = recipe, are_tags, torch.device(device)
        self.backbone = Backbone(recipe.backbone, recipe.size, device)
        self.head = nn.Linear(self.backbone.width, classes, device=device)
        nn.init.zeros_(self.head.weight)
        trained = [self.backbone.model]
        if recipe.tune > 0:
            trained = self.backbone.last_blocks(recipe.tune)
            self.backbone.drop_all_but(recipe.tune)
        self.network = nn.ModuleList([*trained, self.head]).requires_grad_()

    def train(self, mode: bool = True) -> "Tuned":
        """BatchNorm keeps its pretrained statistics, which small batches would spoil."""
        return super().train(False)

    def start_at(self, labels: np.ndarray) -> "Tuned":
        """At each class's frequency, which so short a training would be slow to find."""
        odds = prior_logits(marks(labels, self.head.out_features), self.are_tags)
        self.head.bias.data[:] = torch.tensor(odds / HEAD_GAIN)
        return self

    def on_device(self, images: Any) -> Any:
        return images

    def _inputs(self, images: Any, is_mirrored: np.ndarray, lesson: Lesson | None = None) -> Tensor:
        """Augmented, if they are for a lesson."""
        backbone, side = self.backbone, self.backbone.side
        if isinstance(images, Kept):
            kept = torch.from_numpy(images.read("kept", is_mirrored.astype(int)))
            backbone.kept = kept.to(self.device, torch.float32)
            # The first layers run on these, for nothing.
            pixels = backbone.mean.expand(1, -1, side, side)
        else:
            pixels = backbone.pixels(images)
            pixels[is_mirrored] = pixels[is_mirrored].flip(3)
            if lesson:
                fill, whole = backbone.mean, torch.ones(2, device=self.device)
                foreground = lesson.transformed(pixels) - fill
                pixels = augment(foreground, fill, self.recipe, (side, side), whole, 1)
        return backbone.standardised(pixels).contiguous(memory_format=torch.channels_last)

    def forward(self, inputs: Tensor) -> Tensor:
        with torch.autocast("cpu", torch.bfloat16, enabled=self.backbone.is_half):
            pooled = self.backbone.pooled(inputs).float()
        return HEAD_GAIN * self.head(F.layer_norm(pooled, pooled.shape[1:]))

    def backpropagate(
        self, images: Any, rows: Tensor, labels: Tensor, lesson: Lesson
    ) -> tuple[Tensor, Tensor]:
        """In pieces, so that memory does not grow with the batch."""
        found, total, piece = [], torch.zeros((), device=self.device), 2 * self.backbone.batch_size
        for some, own in zip(rows.cpu().split(piece), labels.split(piece), strict=True):
            is_mirrored = (torch.rand(len(some)) < 0.5 * (self.recipe.tta == "mirror")).numpy()
            inputs = self._inputs(images[some.numpy()], is_mirrored, lesson)
            logits, loss = lesson.take(self, inputs, own)
            loss = loss * len(some) / len(rows)
            loss.backward()
            found.append(logits.detach())
            total += loss.detach()
        nn.utils.clip_grad_norm_(self.network.parameters(), 10.0)
        return torch.cat(found), total

    @torch.no_grad()
    def predict(
        self, images: Any, mirror: bool = False, *, on_batch: Advance = unwatched
    ) -> np.ndarray:
        found = np.empty((len(images), self.head.out_features), np.float32)
        for start in range(0, len(images), size := 2 * self.backbone.batch_size):
            batch = images[start : start + size]
            logits = self(self._inputs(batch, np.full(len(batch), mirror)))
            found[start : start + size] = probabilities_of(logits, self.are_tags).cpu().numpy()
            on_batch(len(batch))
        return found

    def predict_with_tta(
        self, images: Any, plain: np.ndarray, on_batch: Advance = unwatched
    ) -> np.ndarray:
        if self.recipe.tta == "none":
            return plain
        return (plain + self.predict(images, True, on_batch=on_batch)) / 2

    def weights(self) -> Weights:
        """Only what has trained: the rest is the backbone's."""
        return {
            n: p.detach().cpu().numpy().copy(order="C") for n, p in self.network.named_parameters()
        }

    def load_weights(self, weights: Weights) -> None:
        self.network.load_state_dict({n: torch.tensor(a) for n, a in weights.items()}, strict=False)
