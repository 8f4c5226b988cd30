"""How the rate and the momentum move during a training, and when it ends."""

import math

from ..core.history import Score
from ..core.recipe import Recipe

# As in torch's OneCycleLR: at the start, at the peak and at the end.
SHARES, MOMENTA = (1 / 25, 1.0, 1 / 25e4), (0.95, 0.85, 0.95)


class Schedule:
    """OneCycle moves at each step, and the others between epochs."""

    def __init__(self, recipe: Recipe, rows: int) -> None:
        self.recipe = recipe
        self.steps = recipe.steps_an_epoch(rows)
        self.epochs = self.last_epoch = recipe.epochs_for(rows)
        self.share, self.record, self.stalled = 1.0, -math.inf, 0
        self.taken, self.stopped_at = 0, math.inf

    def _cycled(self, points: tuple[float, float, float]) -> float:
        total, step = max(self.steps * self.epochs, 3), min(self.taken, self.stopped_at)
        peak = min(max(self.recipe.warmup, 1.5 / total), 1 - 1 / total) * total - 1
        start, end = points[:2] if step <= peak else points[1:]
        gone = step / peak if step <= peak else (step - peak) / (total - 1 - peak)
        if self.recipe.anneal == "cos":
            gone = (1 - math.cos(math.pi * gone)) / 2
        return start + (end - start) * gone

    def step(self) -> tuple[float, float]:
        """The next step's share of the full rate, and its momentum."""
        momentum = self._cycled(MOMENTA) if self.recipe.moves_momentum else self.recipe.momentum
        if self.recipe.schedule == "onecycle":
            self.share = self._cycled(SHARES)
            if self.taken > self.stopped_at:
                last = self.steps * self.last_epoch
                self.share *= (last - self.taken) / (last - self.stopped_at)
        self.taken += 1
        return self.share, momentum

    def after_epoch(self, number: int, score: Score | None) -> None:
        recipe = self.recipe
        if recipe.schedule == "exponential":
            self.share = recipe.lr_floor ** (number / self.epochs)
        elif recipe.schedule == "plateau" and score:
            latest = score.negative_loss if recipe.plateau_on == "loss" else score.correct
            self.stalled = 0 if latest > self.record else self.stalled + 1
            self.record = max(self.record, latest)
            if self.stalled == recipe.plateau_epochs:
                self.stalled = 0
                self.share = max(self.share / 2, recipe.lr_floor)

    def stop_early(self, number: int) -> None:
        """OneCycle's annealing and the averaging window are brought forward, not cut."""
        cooling = math.ceil(self.epochs / 10) if self.recipe.schedule == "onecycle" else 0
        cooling = max(cooling, self.recipe.averaged_epochs(self.epochs))
        if number + cooling < self.last_epoch:
            self.last_epoch, self.stopped_at = number + cooling, self.taken
