"""The optimisers."""

import inspect
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import SGD, Adam, AdamW, Optimizer

from ..core.recipe import Optimiser
from .numpy_engine import NumpyEngine, NumpySGD
from .own_code import OwnCode, blamed_on


class Muon(Optimizer):
    """Nesterov momentum, with each update's singular values pushed towards 1 (Jordan, 2024).

    torch.optim.Muon refuses convolution kernels, and is missing from torch 2.6.
    """

    def __init__(
        self, parameters: Iterable[Tensor], lr: float, weight_decay: float, momentum: float
    ) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay, "momentum": momentum})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                if not self.state[weight]:
                    self.state[weight]["velocity"] = torch.zeros_like(weight)
                velocity = self.state[weight]["velocity"].mul_(group["momentum"]).add_(weight.grad)
                # With the input channels last, a channels-last kernel flattens without a copy.
                update = weight.grad.add(velocity, alpha=group["momentum"]).movedim(1, -1)
                update = orthogonalised(update.flatten(1)).reshape(update.shape).movedim(-1, 1)
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(update, alpha=group["lr"])


def orthogonalised(matrix: Tensor, steps: int = 3) -> Tensor:
    """Newton-Schulz iteration, with coefficients that favour speed over an exact result."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T, steps).T
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(steps):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=-4.7750, alpha=2.0315)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=3.4445)
    return matrix


def _own(own: OwnCode, parameters: list[nn.Parameter], recipe: Optimiser) -> Optimizer:
    with blamed_on("optimizer", "take the parameters, and return a torch optimiser"):
        build = own.fresh()
        wanted = set(inspect.signature(build).parameters) - set(getattr(build, "keywords", ()))
        given = {name: getattr(recipe, name) for name in wanted & {"lr", "weight_decay"}}
        if not isinstance(optimizer := build(parameters, **given), Optimizer):
            raise TypeError(f"it gave a {type(optimizer).__name__}")
    return optimizer


def build_optimizers(
    network: nn.Module, recipe: Optimiser, own: OwnCode | None = None
) -> list[Optimizer]:
    if isinstance(network, NumpyEngine):
        return [NumpySGD(network, recipe)]
    parameters = [p for p in network.parameters() if p.requires_grad]
    if own:
        return [_own(own, parameters, recipe)]
    # The fused steps assume that a gradient is laid out like its weight, which autograd ensures.
    shared: dict[str, Any] = {"lr": recipe.lr, "weight_decay": recipe.weight_decay, "fused": True}
    if recipe.optimizer == "sgd":
        return [SGD(parameters, momentum=recipe.momentum, nesterov=recipe.momentum > 0, **shared)]
    # Muon suits the hidden matrices, not the first or last layer, nor biases and scales.
    hidden = [p for p in parameters if p.ndim > 1][1:-1] if recipe.optimizer == "muon" else []
    rest = [p for p in parameters if all(p is not h for h in hidden)]
    kind = Adam if recipe.optimizer == "adam" else AdamW
    adam = kind(rest, betas=(recipe.momentum, recipe.beta2), **shared)
    if not hidden:
        return [adam]
    return [adam, Muon(hidden, recipe.muon_lr, recipe.weight_decay, recipe.momentum)]
