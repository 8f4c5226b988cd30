"""Fine-tuning a backbone: its last blocks on kept activations, or all of it on the pictures."""

from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..core import is_fast_gpu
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
from .optimizers import Number
from .precision import half_for_training, mixed

HEAD_GAIN = 10  # the new head starts from nothing, so it must learn faster than the backbone


class Tuned(nn.Module):
    """The shared loop trains it as it does a Classifier."""

    def __init__(self, recipe: Recipe, classes: int, are_tags: bool, device: str) -> None:
        super().__init__()
        self.recipe, self.are_tags, self.device = recipe, are_tags, torch.device(device)
        self.backbone = Backbone(recipe.backbone, recipe.size, device)
        self.values_an_image = 3 * self.backbone.side**2
        self.half_type = half_for_training(recipe, device)
        self.head = nn.Linear(self.backbone.width, classes, device=device)
        nn.init.zeros_(self.head.weight)
        trained = [self.backbone.model]
        if recipe.tune > 0:
            trained = self.backbone.last_blocks(recipe.tune)
            self.backbone.drop_all_but(recipe.tune)
        self.network = nn.ModuleList([*trained, self.head]).requires_grad_()

    def train(self, mode: bool = True) -> Tuned:
        """BatchNorm keeps its pretrained statistics, which small batches would spoil."""
        return super().train(False)

    def start_at(self, labels: np.ndarray) -> Tuned:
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
            shape = len(images), *images.shape_of("kept")
            kept = torch.empty(shape, dtype=torch.float16, pin_memory=is_fast_gpu(self.device))
            images.read("kept", is_mirrored.astype(int), kept.numpy())
            return kept.to(self.device).float()
        pixels = backbone.pixels(images)
        is_flipped = torch.from_numpy(is_mirrored).to(self.device).view(-1, 1, 1, 1)
        pixels = torch.where(is_flipped, pixels.flip(3), pixels)
        if lesson:
            fill, whole = backbone.mean, torch.ones(2, device=self.device)
            foreground = lesson.transformed(pixels) - fill
            pixels = augment(foreground, fill, self.recipe, (side, side), whole, 1)
        return backbone.standardised(pixels).contiguous(memory_format=torch.channels_last)

    def forward(self, inputs: Tensor) -> Tensor:
        backbone = self.backbone
        if self.recipe.tune > 0:
            # The first layers run on one blank picture, for nothing.
            blank = backbone.standardised(backbone.mean.expand(1, -1, backbone.side, backbone.side))
            backbone.kept.append(inputs)
            inputs = blank.contiguous(memory_format=torch.channels_last)
        with torch.autocast("cpu", torch.bfloat16, enabled=backbone.is_half):
            pooled = backbone.pooled(inputs).float()
        with torch.autocast("cuda", enabled=False) if pooled.is_cuda else nullcontext():
            return HEAD_GAIN * self.head(F.layer_norm(pooled, pooled.shape[1:]))

    def prepared(self, images: Any, rows: Tensor, lesson: Lesson) -> Tensor:
        is_mirrored = (torch.rand(len(rows)) < 0.5 * (self.recipe.tta == "mirror")).numpy()
        return self._inputs(images[rows.cpu().numpy()], is_mirrored, lesson)

    def backpropagate(
        self, inputs: Tensor, labels: Tensor, own_share: Number, lesson: Lesson
    ) -> tuple[Tensor, Tensor]:
        """In pieces, so that memory hardly grows with the batch."""
        size = 2 * self.backbone.batch_size
        pieces = [slice(start, start + size) for start in range(0, len(labels), size)]
        found = [lesson.take(self, inputs, labels, own_share, piece) for piece in pieces]
        lesson.unscale(self.network.parameters())
        nn.utils.clip_grad_norm_(self.network.parameters(), 10.0)
        logits, losses = zip(*found, strict=True)
        return torch.cat(logits), torch.stack(losses).sum()

    @torch.no_grad()
    def predict(
        self, images: Any, mirror: bool = False, *, on_batch: Advance = unwatched
    ) -> np.ndarray:
        found = [torch.empty(0, self.head.out_features, device=self.device)]
        for start in range(0, len(images), size := 2 * self.backbone.batch_size):
            batch = images[start : start + size]
            inputs = self._inputs(batch, np.full(len(batch), mirror))
            with mixed(self.half_type, self.device):
                found.append(probabilities_of(self(inputs), self.are_tags))
            on_batch(len(batch))
        probabilities = torch.cat(found).cpu().numpy()
        if self.half_type and not np.isfinite(probabilities).all():  # fp16 ends at 65,504
            self.half_type = None
            return self.predict(images, mirror)
        return probabilities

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
