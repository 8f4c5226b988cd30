"""Which rows each step trains on."""

import torch
from torch import Tensor

from ..core.recipe import Recipe

FIRST_PASS_DIFFICULTY = 0.03
# So many rows stay wrong for being hard, and teach the most. More than that are mislabelled.
MERELY_HARD = 0.005


class Sampler:
    """Shuffled passes over all rows or, with `focus`, mostly the rows that are still hard.

    After one pass nearly every digit is learnt, and a step spent on those teaches little.
    """

    def __init__(self, recipe: Recipe, rows: int, device: torch.device) -> None:
        self.recipe, self.rows, self.device = recipe, rows, device
        self.batch_size = min(recipe.batch_size, rows)
        self.difficulty = torch.zeros(rows, device=device)
        self.misses = torch.zeros(rows, device=device)  # how many times running it was wrong
        self.passes, self.left = 0, torch.empty(0)

    def take(self, most: int) -> Tensor:
        """Up to so many batches, in which no row stands twice."""
        if not len(self.left):
            if self.passes == 1:  # it met most rows with a network far worse than the present one
                self.difficulty *= FIRST_PASS_DIFFICULTY / self.difficulty.mean().clamp(min=1e-12)
            self.left = self._focused() if self.passes and self.recipe.focus else self._shuffled()
            self.passes += 1
            most = min(most, max(1, len(self.left) - 1))  # the last may repeat rows of the first
        taken, self.left = self.left[:most], self.left[most:]
        return taken

    def observe(self, rows: Tensor, logits: Tensor, labels: Tensor) -> None:
        """Difficulty is the probability of the best wrong class, against the right one alone."""
        if not self.recipe.focus or labels.ndim == 2:  # tags are drawn evenly
            return
        right = logits.gather(1, labels[:, None])[:, 0]
        best_wrong = logits.scatter(1, labels[:, None], -torch.inf).amax(1)
        latest = torch.sigmoid(best_wrong - right).nan_to_num(0.5)
        self.difficulty[rows] = self.difficulty[rows].lerp(latest, 1 if self.passes == 1 else 0.5)
        self.misses[rows] = (self.misses[rows] + 1) * (latest > 0.5)

    def _shuffled(self) -> Tensor:
        # The last batch is filled up from the first: BatchNorm cannot train on a single row.
        order = torch.randperm(self.rows, device=self.device)
        return torch.cat([order, order[: -self.rows % self.batch_size]]).view(-1, self.batch_size)

    def _focused(self) -> Tensor:
        """A quarter of the rows, none twice, so that a few wrong labels cannot fill the batches."""
        if self.recipe.focus_tries:
            stay_wrong = self.misses >= self.recipe.focus_tries
            self.difficulty *= ~(stay_wrong & (stay_wrong.float().mean() > MERELY_HARD))
        count = max(1, self.rows // (4 * self.batch_size)) * self.batch_size
        shares = self.difficulty / self.difficulty.sum().clamp(min=1e-12)
        weights = self.recipe.focus * shares + (1 - self.recipe.focus) / self.rows
        drawn = torch.multinomial(weights, count)
        return drawn[torch.randperm(count, device=self.device)].view(-1, self.batch_size)
