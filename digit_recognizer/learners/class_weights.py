"""How much a row of each class counts. Needs no torch."""

import numpy as np

from ..core.errors import UserError
from ..core.recipe import Recipe
from ..stats.scores import marks


def class_weights(recipe: Recipe, labels: np.ndarray, classes: int) -> np.ndarray:
    """They average 1 over the rows. A tag's is that of having it, against 1 for lacking it."""
    counts = marks(labels, classes).sum(0).clip(1)
    if power := {"balanced": 1.0, "sqrt": 0.5}.get(recipe.class_weights):
        weights = ((len(labels) - counts * (labels.ndim == 2)).clip(1) / counts) ** power
    else:
        weights = np.array(recipe.class_weights.split(","), float)
    if len(weights) != classes:
        raise UserError(
            f"class_weights={recipe.class_weights}: {len(weights)} numbers for {classes} classes. "
            "Give one for each, in the order that `digits data` lists them."
        )
    return (weights if labels.ndim == 2 else weights / weights[labels].mean()).astype(np.float32)
