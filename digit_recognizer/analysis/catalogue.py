"""The named recipes, with their size on MNIST."""

from dataclasses import dataclass

from ..core import Result
from ..core.named_recipes import BLENDS, PURPOSES, RECIPES
from ..learners.learner import Learner


@dataclass(frozen=True, repr=False)
class Catalogue(Result):
    recipes: list[dict]


def _entry(name: str, size: int, purpose: str, settings: dict) -> dict:
    return {"name": name, "parameters": size or None, "purpose": purpose, "settings": settings}


def catalogue() -> Catalogue:
    sizes = {  # a backbone's would take its download
        name: 0 if recipe.backbone else Learner(recipe, (1, 28, 28), 10).size()
        for name, recipe in RECIPES.items()
    }
    listed = []
    for name, recipe in RECIPES.items():
        settings = {key: value for key, value in vars(recipe).items() if key != "name"}
        listed.append(_entry(name, sizes[name], PURPOSES[name], settings))
    for name, parts in BLENDS.items():
        size = sum(sizes[part] for part in parts)
        purpose = f"The highest score: a blend of {', '.join(parts)}"
        listed.append(_entry(name, size, purpose, {}) | {"parts": parts})
    return Catalogue(listed)
