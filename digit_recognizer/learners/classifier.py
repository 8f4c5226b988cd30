"""A network together with how it sees images: bytes in, class probabilities out."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.modules.batchnorm import _BatchNorm

from ..core import is_fast_gpu
from ..core.progress import Advance, unwatched
from ..core.recipe import Recipe
from . import Weights
from .augmentation import augment, resample, tta_warps
from .lesson import Lesson
from .networks import LayeredNetwork, build_network, initialise
from .numpy_engine import NumpyEngine
from .optimizers import Number
from .own_model import OwnModel

VALUES_A_GPU_BATCH = 2048 * 28 * 28


def probabilities_of(logits: Tensor, are_tags: bool) -> Tensor:
    return logits.sigmoid() if are_tags else logits.softmax(1)


class Classifier(nn.Module):
    background: Tensor
    mean: Tensor
    deviation: Tensor
    view: Tensor

    def __init__(
        self,
        recipe: Recipe,
        shape: tuple[int, ...],
        classes: int,
        model: OwnModel | None = None,
        are_tags: bool = False,
    ) -> None:
        super().__init__()
        self.recipe, self.classes, self.are_tags = recipe, classes, are_tags
        self.size = (recipe.size, recipe.size) if recipe.size else shape[1:]
        seen = (shape[0], *self.size)
        self.values_an_image = max(math.prod(shape), math.prod(seen))
        self.network = model.build(seen, classes) if model else build_network(recipe, seen, classes)
        if model:
            initialise(self.network, recipe.init)
        if recipe.engine == "numpy":
            self.network = NumpyEngine(*self.network.children())
        self.layout = torch.contiguous_format
        self.register_buffer("background", torch.zeros(shape[0], 1, 1))
        self.register_buffer("mean", torch.zeros(shape[0], 1, 1))
        self.register_buffer("deviation", torch.ones(shape[0], 1, 1))
        self.register_buffer("view", torch.ones(2))

    def on(self, device: str) -> Classifier:
        if isinstance(self.network, NumpyEngine):
            return self
        # Channels-last is faster, but breaks the .view() that users' networks may call.
        if (device == "cpu" or is_fast_gpu(device)) and isinstance(self.network, LayeredNetwork):
            self.layout = torch.channels_last
            self.network.to(memory_format=self.layout)
        return self.to(device)

    @property
    def device(self) -> torch.device:
        return self.mean.device

    def on_device(self, images: np.ndarray) -> Tensor:
        return torch.from_numpy(images).to(self.device)

    def adapt_to(self, images: np.ndarray) -> None:
        """Takes the normalisation and the crop from the training images, and from no others."""
        if isinstance(self.network, LayeredNetwork):
            # On few rows, slow statistics would still be near their start many epochs later.
            least = min(0.1, 5 / self.recipe.steps_an_epoch(len(images)))
            for norm in self._batch_norms():
                norm.momentum = max(self.recipe.bn_momentum, least)
        # Sums of whole numbers, in pieces that cannot overflow: several times faster than floats.
        pieces = np.array_split(images, len(images) // 256 + 1)
        average: Any = sum(piece.sum(0, np.uint16).astype(int) for piece in pieces) / len(images)
        squares = sum(np.square(p, dtype=np.uint16).sum(0, np.uint32).astype(int) for p in pieces)
        squares = np.sum(squares, (1, 2)) / images[:, 0].size
        mean = average.mean((1, 2))
        self.mean[:, 0, 0] = torch.tensor(mean)
        self.deviation[:, 0, 0] = torch.tensor(np.sqrt(np.maximum(squares - mean**2, 1)))

        background = np.median(average[:, [0, 0, -1, -1], [0, -1, 0, -1]], 1).round()[:, None, None]
        self.background[:] = torch.tensor(background)

        _, height, width = average.shape
        # Photographs differ from their background everywhere, though not on average.
        ink = np.abs(images[:: len(images) // 2000 + 1] - background).mean(0)
        margin = 0
        while 4 * (margin + 1) <= min(height, width) and self.recipe.crop:
            inner = ink[:, margin + 1 : -margin - 1, margin + 1 : -margin - 1]
            if inner.sum() < (1 - self.recipe.crop) * ink.sum():
                break
            margin += 1
        self.view[:] = torch.tensor([1 - 2 * margin / width, 1 - 2 * margin / height])

    @torch.no_grad()
    def multiplications(self) -> int:
        """For one image, in the convolutions and dense layers."""
        counts: list[int] = []

        def count(layer: Any, given: object, output: Tensor) -> None:
            counts.append(layer.weight[0].numel() * output.numel() // 2)

        with ExitStack() as hooks:
            for layer in self.network.modules():
                if type(layer) in (nn.Conv2d, nn.Linear):
                    hooks.enter_context(layer.register_forward_hook(count))
            self.network.eval()(torch.zeros(2, len(self.mean), *self.size))
        return sum(counts)

    def _batch_norms(self) -> list[_BatchNorm]:
        return [module for module in self.modules() if isinstance(module, _BatchNorm)]

    def _foreground(self, images: Tensor) -> Tensor:
        """Warps fill with zeros, which must mean background also on light or coloured images."""
        floats = images - self.background
        # Resampling skips pixels when it shrinks by more than half, so average them first.
        sides = zip(images.shape[2:], self.size, strict=True)
        factors = [max(1, have // want) for have, want in sides]
        return floats if max(factors) == 1 else F.avg_pool2d(floats, factors)

    def augmented(self, images: Tensor) -> Tensor:
        foreground, aspect = self._foreground(images), images.shape[3] / images.shape[2]
        return augment(foreground, self.background, self.recipe, self.size, self.view, aspect)

    def _standardised(self, seen: Tensor) -> Tensor:
        inputs, method = torch.empty_like(seen, memory_format=self.layout), self.recipe.standardise
        if method == "none":
            return torch.div(seen, 255, out=inputs)
        if method == "dataset":
            return torch.div(seen - self.mean, self.deviation, out=inputs)
        deviation, mean = torch.std_mean(seen, (1, 2, 3), correction=0, keepdim=True)
        deviation = deviation.clamp(min=1)  # a blank image has none
        if method == "both":
            deviation = deviation * self.deviation / 255
        return torch.div(seen - mean, deviation, out=inputs)

    def prepared(self, images: Tensor, rows: Tensor, lesson: Lesson) -> Tensor:
        """A random augmentation of these rows, as the network takes it."""
        return self._standardised(self.augmented(lesson.transformed(images[rows])))

    def backpropagate(
        self, inputs: Tensor, labels: Tensor, own_share: Number, lesson: Lesson
    ) -> tuple[Tensor, Tensor]:
        """The logits and the loss. Leaves the gradients."""
        if isinstance(self.network, NumpyEngine):
            return self.network.backpropagate(inputs, labels, self.recipe.label_smoothing)
        found = lesson.take(self.network, inputs, labels, own_share)
        lesson.unscale(self.network.parameters())
        return found

    def inputs(self, images: Tensor, warp: Tensor | None = None) -> Tensor:
        warp = (torch.eye(2, 3) if warp is None else warp).to(self.device)
        seen = resample(self._foreground(images.to(self.device)), warp, self.size, self.view)
        return self._standardised(seen + self.background)

    @torch.no_grad()
    def measure_batch_norm(self, images: Tensor) -> None:
        """Replaces BatchNorm's running statistics with those of these images, unaugmented.

        The running ones come from distorted and mostly hard rows, unlike the rows to be predicted.
        """
        if not (norms := self.eval()._batch_norms()):
            return
        momenta = [norm.momentum for norm in norms]
        for norm in norms:
            norm.train().reset_running_stats()
            norm.momentum = None  # a plain average over the batches
        for batch in images.tensor_split(len(images) // 256 or 1):
            self.network(self.inputs(batch))
        for norm, momentum in zip(norms, momenta, strict=True):
            norm.eval().momentum = momentum

    def _predicted(
        self, images: np.ndarray, warps: Sequence[Tensor | None], on_batch: Advance
    ) -> np.ndarray:
        """Warps × rows × classes."""
        network = self.eval().network
        if isinstance(network, LayeredNetwork):
            network = network.for_inference()
        # On a CPU, batches that stay in the cache are the fastest.
        size = 128 if self.mean.is_cpu else max(1, VALUES_A_GPU_BATCH // self.values_an_image)
        moves = torch.stack([torch.eye(2, 3) if w is None else w for w in warps]).to(self.device)
        found = torch.empty(len(moves), len(images), self.classes, device=self.device)
        with torch.no_grad():
            for start in range(0, len(images), size):
                batch = self.on_device(images[start : start + size])
                for place, warp in zip(found, moves, strict=True):
                    logits = network(self.inputs(batch, warp))
                    place[start : start + size] = probabilities_of(logits, self.are_tags)
                on_batch(len(batch) * len(moves))
        return found.cpu().numpy()

    def predict(
        self, images: np.ndarray, warp: Tensor | None = None, on_batch: Advance = unwatched
    ) -> np.ndarray:
        return self._predicted(images, [warp], on_batch)[0]

    def predict_with_tta(
        self, images: np.ndarray, plain: np.ndarray, on_batch: Advance = unwatched
    ) -> np.ndarray:
        """`plain` is predict(images), which the caller has already."""
        warps = list(tta_warps(self.recipe, *images.shape[2:]))
        return np.mean([plain, *(self._predicted(images, warps, on_batch) if warps else ())], 0)

    def weights(self) -> Weights:
        return {name: t.cpu().numpy().copy(order="C") for name, t in self.state_dict().items()}

    def load_weights(self, weights: Weights) -> None:
        self.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
