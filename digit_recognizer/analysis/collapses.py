"""Trainings that fell apart between two epochs, and what to try."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from ..core.history import Epoch
from ..core.recipe import Recipe
from ..core.split import TENTH
from ..store.run import Run


@dataclass(frozen=True)
class Collapse:
    epoch: int
    accuracies: tuple[float, float]  # on the validation rows, before and after
    losses: tuple[float, float]


def find_collapses(history: Sequence[Epoch], rows: int) -> list[Collapse]:
    """Where validation on `rows` rows lost 2 points in an epoch, or its loss tripled.

    On few rows either happens by chance, so the change must also be worth several rows.
    """
    checks = [
        (epoch.number, epoch.validation_accuracy, epoch.validation_loss)
        for epoch in history
        if epoch.validation_accuracy is not None and epoch.validation_loss is not None
    ]
    found = []
    for (_, before, loss), (number, after, later_loss) in pairwise(checks):
        noise = ((before * (1 - before) + after * (1 - after)) / rows) ** 0.5
        fell = before - after >= max(0.02, 3 * noise)
        if fell or later_loss >= max(3 * loss, loss + 0.05, loss + 25 / rows):
            found.append(Collapse(number, (before, after), (loss, later_loss)))
    return found


def run_collapses(run: Run) -> list[tuple[str, Recipe, Collapse]]:
    """Each with the member that it happened to, the deepest fall first."""
    found = []
    for source, _ in run.sources:
        for name, member in source.members.items():
            rows = len(member.oof)
            if source.plan.kind == "cv":
                rows = max(1, (len(source.folds) - rows) // TENTH)
            place = f"{source.plan.recipe.name} {name}" if run.parts else str(name)
            found += [(place, source.plan.recipe, c) for c in find_collapses(member.history, rows)]
    return sorted(found, key=lambda item: item[2].accuracies[1] - item[2].accuracies[0])


def rate_cuts(run: Run) -> list[int]:
    """The epochs that a plateau schedule began with a halved rate. Other schedules are smooth."""
    plateaus = [source for source, _ in run.sources if source.plan.recipe.schedule == "plateau"]
    pairs = [p for source in plateaus for m in source.members.values() for p in pairwise(m.history)]
    return sorted({after.number for before, after in pairs if after.rate < before.rate})


def remedies(recipe: Recipe) -> list[str]:
    rate = "muon_lr" if recipe.optimizer == "muon" else "lr"
    has_batch_norm = "bn" in recipe.block or bool(recipe.model)
    applicable = {
        "a rate that falls (--set schedule=plateau)": recipe.schedule == "constant",
        "fresh BatchNorm statistics (--set bn_rows=4096)": has_batch_norm and not recipe.bn_rows,
        f"a lower rate (--set {rate}={getattr(recipe, rate) / 3:.2g})": True,
        "gentler augmentation (--set rotate=5 --set zoom=0.05 --set shift=0.05)": recipe.rotate > 5,
        "keeping the best epoch (--set keep=best)": recipe.keep == "last",
    }
    return [remedy for remedy, applies in applicable.items() if applies]
