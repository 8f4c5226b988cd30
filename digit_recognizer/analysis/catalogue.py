"""The named recipes, with their size on MNIST."""

from dataclasses import dataclass

from ..core import Result
from ..core.named_recipes import BLENDS, PURPOSES, RECIPES
from ..learners.learner import Learner


@dataclass(frozen=True, repr=False)
class Catalogue(Result):
    recipes: list[dict]


def catalogue() -> Catalogue:
    sizes = {  # a backbone's would take its download
        name: 0 if recipe.backbone else Learner(recipe, (1, 28, 28), 10).size()
        for name, recipe in RECIPES.items()
    }
    listed: list[dict] = []
    for name, recipe in RECIPES.items():
        settings = {key: value for key, value in vars(recipe).items() if key != "name"}
        listed.append(
            {
                "name": name,
                "parameters": sizes[name] or None,
                "purpose": PURPOSES[name],
                "settings": settings,
            }
        )
    for name, parts in BLENDS.items():
        size, purpose = (
            sum(map(sizes.__getitem__, parts)) or None,
            f"The highest score: a blend of {', '.join(parts)}",
        )
        listed.append(
            {"name": name, "parameters": size, "purpose": purpose, "settings": {}, "parts": parts}
        )
    return Catalogue(listed)
