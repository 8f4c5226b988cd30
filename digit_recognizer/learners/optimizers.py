"""The optimisers. Each is handed the numbers that move at every step, and keeps none of them.

On a GPU those come as tensors, as a captured step would repeat a Python number for ever. That is
why these are not torch's classes, which hold the momentum as one (and take seconds to import).
"""

import inspect
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adam import adam
from torch.optim.adamw import adamw

from ..core import is_fast_gpu
from ..core.recipe import Recipe
from .numpy_engine import NumpyEngine
from .own_code import OwnCode, blamed_on

Number = Any  # a float, or a tensor that holds one
SMALL_MATRIX = 256, 1200


def _add(targets: list[Tensor], sources: list[Tensor], factor: Number) -> None:
    if isinstance(factor, Tensor):
        torch._foreach_add_(targets, torch._foreach_mul(sources, factor))
    else:
        torch._foreach_add_(targets, sources, alpha=factor)


class Optimizer:
    def __init__(self, weights: Sequence[Tensor], recipe: Recipe, rate: float) -> None:
        self.weights, self.recipe, self.rate = weights, recipe, rate

    def numbers(self, share: float, momentum: float) -> tuple[float, float, float]:
        """For the next step: its rate, its momentum, and the share of a weight that decay keeps."""
        rate = share * self.rate
        return rate, momentum, 1 - rate * self.recipe.weight_decay

    def step(self, rate: Number, momentum: Number, kept: Number) -> None:
        raise NotImplementedError

    def _zeros(self) -> list[Tensor]:
        return list(map(torch.zeros_like, self.weights))

    def _with_gradients(self, *states: list[Tensor]) -> list[list[Tensor]]:
        """The weights that this batch reached, their gradients, and their part of each state."""
        rows = zip(self.weights, *states, strict=True)
        used = [(weight, weight.grad, *own) for weight, *own in rows if weight.grad is not None]
        return list(map(list, zip(*used, strict=True)))


class Adam(Optimizer):
    """torch's fused kernel, for Adam and AdamW.

    It takes one fixed momentum b. To follow a moving m, the mean gradient is held multiplied by
    (1 - b) / (1 - m); the kernel's own update is then right, and the rate takes the factor out.
    """

    def __init__(self, weights: Sequence[Tensor], recipe: Recipe, rate: float) -> None:
        super().__init__(weights, recipe, rate)
        self.states = self._zeros(), self._zeros(), [w.new_zeros(()).float() for w in weights]
        self.fixed = self.last = 0.9 if recipe.moves_momentum else recipe.momentum
        self.count = 0

    def numbers(self, share: float, momentum: float) -> tuple[float, float, float]:
        rate, _, kept = super().numbers(share, momentum)
        if not self.recipe.moves_momentum:
            return rate, 1, 1
        self.count += 1
        rescaling = momentum / self.fixed * (1 - self.last) / (1 - momentum)
        self.last = momentum
        rate *= (1 - momentum) / (1 - momentum**self.count)
        return rate * (1 - self.fixed**self.count) / (1 - self.fixed), rescaling, kept

    def step(self, rate: Number, rescaling: Number, kept: Number) -> None:
        if not (found := self._with_gradients(*self.states)):
            return
        weights, gradients, means, squares, counts = found
        decay, is_plain = self.recipe.weight_decay, self.recipe.optimizer == "adam"
        if self.recipe.moves_momentum:
            torch._foreach_mul_(means, rescaling)
            if not is_plain:
                torch._foreach_mul_(weights, kept)
                decay = 0
        # The kernel assumes that a gradient is laid out like its weight, which autograd ensures.
        settings: dict = {"beta1": self.fixed, "beta2": self.recipe.beta2, "eps": 1e-8}
        settings |= {"fused": True, "amsgrad": False, "maximize": False, "weight_decay": decay}
        update = adam if is_plain else adamw
        update(weights, gradients, means, squares, [], counts, lr=rate, **settings)


class Nesterov(Optimizer):
    def __init__(self, weights: Sequence[Tensor], recipe: Recipe, rate: float) -> None:
        super().__init__(weights, recipe, rate)
        self.velocities = self._zeros()

    def _decay(self, weights: list[Tensor], gradients: list[Tensor], kept: Number) -> None:
        _add(gradients, weights, self.recipe.weight_decay)

    def _shaped(self, updates: list[Tensor]) -> list[Tensor]:
        return updates

    def step(self, rate: Number, momentum: Number, kept: Number) -> None:
        if not (found := self._with_gradients(self.velocities)):
            return
        weights, gradients, velocities = found
        self._decay(weights, gradients, kept)
        torch._foreach_mul_(velocities, momentum)
        torch._foreach_add_(velocities, gradients)
        _add(gradients, velocities, momentum)
        _add(weights, self._shaped(gradients), -rate)


class Muon(Nesterov):
    """With each update's singular values pushed towards 1 (Jordan, 2024).

    torch.optim.Muon refuses convolution kernels.
    """

    def _decay(self, weights: list[Tensor], gradients: list[Tensor], kept: Number) -> None:
        torch._foreach_mul_(weights, kept)

    def _shaped(self, updates: list[Tensor]) -> list[Tensor]:
        # With the input channels last, a channels-last kernel flattens without a copy.
        moved = [update.movedim(1, -1) for update in updates]
        matrices = [update.flatten(1) for update in moved]
        done = together(matrices) if is_fast_gpu(moved[0].device) else map(orthogonalised, matrices)
        return [own.reshape(m.shape).movedim(-1, 1) for own, m in zip(done, moved, strict=True)]


def orthogonalised(matrix: Tensor, steps: int = 3) -> Tensor:
    """Newton-Schulz iteration, with coefficients that favour speed over an exact result."""
    if matrix.shape[-2] > matrix.shape[-1]:
        return orthogonalised(matrix.mT, steps).mT
    multiply_add = torch.addmm if matrix.ndim == 2 else torch.baddbmm
    matrix = matrix / (matrix.norm(dim=(-2, -1), keepdim=True) + 1e-7)
    for _ in range(steps):
        gram = matrix @ matrix.mT
        polynomial = multiply_add(gram, gram, gram, beta=-4.7750, alpha=2.0315)
        matrix = multiply_add(matrix, polynomial, matrix, beta=3.4445)
    return matrix


def together(matrices: list[Tensor]) -> list[Tensor]:
    """Each one orthogonalised. A GPU takes no longer for a stack of small ones than for one.

    They are padded with zeros, which the iteration leaves as they are.
    """
    most_rows, most_columns = SMALL_MATRIX
    small = {
        i: m for i, m in enumerate(matrices) if len(m) <= most_rows and len(m.T) <= most_columns
    }
    sides = [max((m.shape[axis] for m in small.values()), default=0) for axis in (0, 1)]
    stack = matrices[0].new_zeros(len(small), *sides)
    for place, matrix in zip(stack, small.values(), strict=True):
        place[: len(matrix), : len(matrix.T)] = matrix
    done = dict(zip(small, orthogonalised(stack), strict=True))
    return [
        done[i][: len(m), : len(m.T)] if i in done else orthogonalised(m)
        for i, m in enumerate(matrices)
    ]


class ByHand(Optimizer):
    def __init__(self, engine: NumpyEngine, recipe: Recipe) -> None:
        super().__init__([], recipe, recipe.lr)
        self.engine = engine

    def step(self, rate: Number, momentum: Number, kept: Number) -> None:
        self.engine.step(rate, momentum, self.recipe.weight_decay)


class Own(Optimizer):
    """A user's, which is scheduled as torch would. It takes floats alone."""

    def __init__(self, weights: Sequence[Tensor], recipe: Recipe, own: OwnCode) -> None:
        with blamed_on("optimizer", "take the parameters, and return a torch optimiser"):
            build = own.fresh()
            wanted = set(inspect.signature(build).parameters) - set(getattr(build, "keywords", ()))
            given = {name: getattr(recipe, name) for name in wanted & {"lr", "weight_decay"}}
            if not isinstance(built := build(weights, **given), torch.optim.Optimizer):
                raise TypeError(f"it gave a {type(built).__name__}")
        self.built, self.rates = built, [group["lr"] for group in built.param_groups]
        self.share = 1.0
        super().__init__(weights, recipe, self.rates[0])

    def numbers(self, share: float, momentum: float) -> tuple[float, float, float]:
        return share, momentum, 1

    def step(self, share: Number, momentum: Number, kept: Number) -> None:
        for group, rate in zip(self.built.param_groups, self.rates, strict=True):
            if share != self.share:  # in between, it may move its own rate
                group["lr"] = share * rate
            if self.recipe.moves_momentum and "betas" in group:
                group["betas"] = momentum, *group["betas"][1:]
            elif self.recipe.moves_momentum and "momentum" in group:
                group["momentum"] = momentum
        self.share = share
        with torch.enable_grad():
            self.built.step()


def build_optimizers(
    network: nn.Module, recipe: Recipe, own: OwnCode | None = None
) -> list[Optimizer]:
    if isinstance(network, NumpyEngine):
        return [ByHand(network, recipe)]
    weights = [p for p in network.parameters() if p.requires_grad]
    if own:
        return [Own(weights, recipe, own)]
    if recipe.optimizer == "sgd":
        return [Nesterov(weights, recipe, recipe.lr)]
    # Muon suits the hidden matrices, not the first or last layer, nor biases and scales.
    hidden = [p for p in weights if p.ndim > 1][1:-1] if recipe.optimizer == "muon" else []
    rest = [p for p in weights if all(p is not h for h in hidden)]
    return [Adam(rest, recipe, recipe.lr), Muon(hidden, recipe, recipe.muon_lr)][: 1 + bool(hidden)]
