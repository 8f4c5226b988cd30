"""What a step trains on and by, beyond the warps: mixed images, class weights, a user's code."""

from collections.abc import Callable, Iterable, Mapping

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..core.errors import UserError
from ..core.recipe import Recipe
from .class_weights import class_weights
from .optimizers import Number, build_optimizers
from .own_code import OwnCode, blamed_on
from .precision import LOSS_SCALE, half_for_training, mixed

_LOSS = "take a batch's logits and labels, and return the loss as a tensor"
_AUGMENT = (
    "take one image (a C×H×W tensor of floats from 0 to 1) and return one like it. "
    "To mix images, --set mixup=0.2 or --set cutmix=1"
)


class Lesson:
    def __init__(self, recipe: Recipe, code: Mapping[str, OwnCode] | None = None) -> None:
        self.recipe, self.code, self.weights = recipe, code or {}, torch.empty(0)
        self.half: torch.dtype | None = None
        with blamed_on("loss", _LOSS):
            self.own_loss = self.code[recipe.loss].built() if recipe.loss else None
        with blamed_on("augment", _AUGMENT):
            self.transform = self.code[recipe.augment].built() if recipe.augment else None
        if "Normalize(" in repr(self.transform):
            raise UserError(
                "Your augment holds Normalize, which the images to predict would not get. "
                "Take it out: all images are standardised after it."
            )

    def on(self, labels: np.ndarray, classes: int, device: str) -> Lesson:
        if self.recipe.class_weights != "none":
            self.weights = torch.tensor(class_weights(self.recipe, labels, classes), device=device)
        if isinstance(self.own_loss, nn.Module):
            self.own_loss.to(device)
        self.half = half_for_training(self.recipe, device)
        return self

    def transformed(self, images: Tensor) -> Tensor:
        """Image by image: given a batch, torchvision would change all of them alike."""
        if self.transform is None:
            return images
        with blamed_on("augment", _AUGMENT):
            found = torch.stack([self.transform(image) for image in images / 255])
            found = found.as_subclass(Tensor) * (255.0 if found.is_floating_point() else 1.0)
            if found.ndim != 4 or found.shape[1] != images.shape[1]:
                raise ValueError(f"it gave the shape {tuple(found.shape[1:])}")
            if not -230 < found.min() <= found.max() < 1000:  # noise may reach beyond the range
                raise ValueError(f"it gave {found.min() / 255:.1f} to {found.max() / 255:.1f}")
        return found.float()

    def mix(self, inputs: Tensor) -> float:
        """Mixes the next image into each, in place, and gives the share that is its own."""
        mixup, cutmix = self.recipe.mixup, self.recipe.cutmix
        if not (mixup or cutmix) or self.recipe.tune > 0:
            return 1.0
        is_cut = not mixup or (cutmix and np.random.rand() < 0.5)
        alpha = cutmix if is_cut else mixup
        share = np.random.beta(alpha, alpha)
        share, others = max(share, 1 - share), inputs.roll(-1, 0)
        if not is_cut:
            inputs.lerp_(others, 1 - share)
            return share
        sides = np.array(inputs.shape[2:])
        patch = (sides * (1 - share) ** 0.5).round().astype(int)
        corner = np.random.randint(sides - patch + 1)
        rows, columns = map(slice, corner, corner + patch, strict=True)
        inputs[:, :, rows, columns] = others[:, :, rows, columns]
        return 1 - patch.prod() / sides.prod()

    def _loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        smoothing, weights = self.recipe.label_smoothing, self.weights
        if self.own_loss is not None:
            with blamed_on("loss", _LOSS):
                loss = self.own_loss(logits, labels if labels.ndim == 1 else labels.float()).mean()
                if not loss.requires_grad:
                    raise ValueError("its result has no gradient")
            return loss
        if labels.ndim == 2:
            targets = labels * (1 - smoothing) + smoothing / 2
            if not len(weights):
                return F.binary_cross_entropy_with_logits(logits, targets)
            return F.binary_cross_entropy_with_logits(logits, targets, weights.where(labels, 1))
        if not len(weights):
            return F.cross_entropy(logits, labels, label_smoothing=smoothing)
        # By row: torch's own `weight` would also smooth every row towards the rare classes.
        losses = F.cross_entropy(logits, labels, label_smoothing=smoothing, reduction="none")
        return (losses * weights[labels]).mean()

    def rehearse(self, shape: tuple[int, ...], labels: np.ndarray, classes: int) -> None:
        images = self.transformed(255 * torch.rand(len(labels), *shape))
        network = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(shape[0], classes))
        self.take(network, images, torch.from_numpy(labels), self.mix(images))
        if own := self.code.get(self.recipe.optimizer):
            with blamed_on("optimizer", "take a step from the gradients alone, with no closure"):
                build_optimizers(network, self.recipe, own)[0].step(1.0, 0.9, 1.0)

    def take(
        self,
        network: Callable[[Tensor], Tensor],
        inputs: Tensor,
        labels: Tensor,
        own_share: Number,
        piece: slice = slice(None),
    ) -> tuple[Tensor, Tensor]:
        """The logits of a piece of a batch, and its part of the loss. Adds to the gradients."""
        with mixed(self.half, inputs.device):
            logits = network(inputs[piece]).float()
        loss = self._loss(logits, labels[piece])
        if self.recipe.mixup or self.recipe.cutmix:
            others = labels.roll(-1, 0)[piece]
            loss = own_share * loss + (1 - own_share) * self._loss(logits, others)
        if len(logits) < len(labels):
            loss = loss * len(logits) / len(labels)
        (loss * LOSS_SCALE if self.half == torch.float16 else loss).backward()
        return logits.detach(), loss.detach()

    def unscale(self, weights: Iterable[Tensor]) -> None:
        """After the last piece."""
        if self.half == torch.float16:
            torch._foreach_mul_([w.grad for w in weights if w.grad is not None], 1 / LOSS_SCALE)
