"""The optimisers, and their schedules."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer
from torch.optim.lr_scheduler import LinearLR, LRScheduler, OneCycleLR

from .recipe import Recipe


class Muon(Optimizer):
    """Nesterov momentum, with each update's singular values pushed towards 1 (Jordan, 2024).

    torch.optim.Muon refuses convolution kernels, and is missing from torch 2.6.
    """

    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay, "momentum": 0.9})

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


def build_optimizers(network: nn.Module, recipe: Recipe) -> list[Optimizer]:
    parameters = [p for p in network.parameters() if p.requires_grad]
    # Muon suits the hidden matrices, not the first or last layer, nor biases and scales.
    hidden = [p for p in parameters if p.ndim > 1][1:-1] if recipe.optimizer == "muon" else []
    rest = [p for p in parameters if all(p is not h for h in hidden)]
    # The fused step assumes that a gradient is laid out like its weight, which autograd ensures.
    adamw = AdamW(
        rest, recipe.lr, (0.9, recipe.beta2), weight_decay=recipe.weight_decay, fused=True
    )
    return [adamw, Muon(hidden, recipe.muon_lr, recipe.weight_decay)] if hidden else [adamw]


def one_cycle(optimizer: Optimizer, recipe: Recipe, steps: int) -> LRScheduler:
    total = max(steps, 3)
    return OneCycleLR(
        optimizer,
        optimizer.defaults["lr"],
        total_steps=total,
        # OneCycleLR divides by zero when a phase is one step long.
        pct_start=min(max(recipe.warmup, 1.5 / total), 1 - 1 / total),
        anneal_strategy="cos" if recipe.anneal == "cos" else "linear",
        cycle_momentum=recipe.cycle_momentum,
    )


def cool_down(optimizer: Optimizer, steps: int) -> LRScheduler:
    """From the present rate, wherever in the cycle that is, straight down to zero."""
    return LinearLR(optimizer, start_factor=1.0, end_factor=0.0, total_iters=steps)
