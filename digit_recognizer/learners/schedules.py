"""How the rates move during a training, and when it ends."""

import math
from collections.abc import Sequence

from torch.optim import Optimizer
from torch.optim.lr_scheduler import LinearLR, LRScheduler, OneCycleLR

from ..core.history import Score
from ..core.recipe import Recipe


class Schedule:
    """OneCycle moves at each step, and the others between epochs."""

    def __init__(self, optimizers: Sequence[Optimizer], recipe: Recipe, rows: int) -> None:
        self.recipe = recipe
        self.steps = recipe.steps_an_epoch(rows)
        self.epochs = self.last_epoch = recipe.epochs_for(rows)
        self.rates = [(group, group["lr"]) for own in optimizers for group in own.param_groups]
        cycling = optimizers if recipe.schedule == "onecycle" else []
        self.stepwise: list[LRScheduler] = [self._one_cycle(optimizer) for optimizer in cycling]
        self.share, self.record, self.stalled = 1.0, -math.inf, 0

    def _one_cycle(self, optimizer: Optimizer) -> LRScheduler:
        total = max(self.steps * self.epochs, 3)
        has_momentum = bool({"momentum", "betas"} & set(optimizer.defaults))
        return OneCycleLR(
            optimizer,
            [group["lr"] for group in optimizer.param_groups],
            total_steps=total,
            # OneCycleLR divides by zero when a phase is one step long.
            pct_start=min(max(self.recipe.warmup, 1.5 / total), 1 - 1 / total),
            anneal_strategy="cos" if self.recipe.anneal == "cos" else "linear",
            cycle_momentum=self.recipe.cycle_momentum and has_momentum,
        )

    def after_step(self) -> None:
        for scheduler in self.stepwise:
            scheduler.step()

    def after_epoch(self, number: int, score: Score | None) -> None:
        recipe = self.recipe
        if recipe.schedule == "exponential":
            self._scale(recipe.lr_floor ** (number / self.epochs))
        elif recipe.schedule == "plateau" and score:
            latest = score.negative_loss if recipe.plateau_on == "loss" else score.correct
            self.stalled = 0 if latest > self.record else self.stalled + 1
            self.record = max(self.record, latest)
            if self.stalled == recipe.plateau_epochs:
                self.stalled = 0
                self._scale(max(self.share / 2, recipe.lr_floor))

    def _scale(self, share: float) -> None:
        self.share = share
        for group, rate in self.rates:
            group["lr"] = share * rate

    def stop_early(self, number: int) -> None:
        """OneCycle's annealing and the averaging window are brought forward, not cut."""
        cooling = math.ceil(self.epochs / 10) if self.stepwise else 0
        cooling = max(cooling, self.recipe.averaged_epochs(self.epochs))
        if number + cooling < self.last_epoch:
            self.last_epoch = number + cooling
            self.stepwise = [
                LinearLR(scheduler.optimizer, 1.0, 0.0, self.steps * cooling)
                for scheduler in self.stepwise
            ]
