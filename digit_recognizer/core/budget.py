"""A budget of time, and the recipes that it is spent on."""

import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from .errors import UserError
from .named_recipes import GENTLE, RECIPES, adapted
from .plan import Plan
from .recipe import Recipe

_GENTLE = GENTLE | {"size": 28}
_MIRRORED: dict = {"flip": "horizontal", "tta": "mirror"}
# The candidates that are screened. Of those that cannot be told apart, the earliest is taken.
VARIANTS: dict[str, dict[str, object]] = {
    "as it is": {},
    "fine and gentle": _GENTLE,
    "fine, gentle and mirrored": _GENTLE | _MIRRORED,
    "mirrored": _MIRRORED,
    "a looser head": {"ridge": 0.015},
    "a stiffer head": {"ridge": 0.2},
}
PLAIN = next(iter(VARIANTS))
_FAMILY = ("quick", "standard", "large", "tuned", "best-deep", "best-long", "best-flat")


@dataclass(frozen=True)
class Budget:
    seconds: float
    started: float = field(default_factory=time.monotonic)
    closing: float = 0.0  # seconds that the caller needs after the training

    @classmethod
    def of(cls, given: str | float | Budget) -> Budget:
        """From 90s, 20m or 1h30m; or, in Python, seconds."""
        if isinstance(given, Budget):
            return given
        text = given.lower().replace(" ", "") if isinstance(given, str) else f"{given:f}s"
        part = r"(\d+\.?\d*|\.\d+)(s|m|h)(?:ec(?:ond)?s?|in(?:ute)?s?|(?:ou)?rs?)?"
        units = {"s": 1, "m": 60, "h": 3600}
        seconds = sum(float(number) * units[unit] for number, unit in re.findall(part, text))
        if not re.fullmatch(f"({part})+", text) or not seconds:
            raise UserError(f"--budget {given}: give a time with its unit, such as 90s, 20m or 2h.")
        return cls(seconds)


@dataclass(frozen=True)
class Candidates:
    """What a budget may train, given what the user has fixed."""

    asked: Plan
    settings: Mapping[str, object]  # the user's, which hold for every candidate
    adapt_to: int = 0  # the images' side, if the recipes are to adapt

    @cached_property
    def _bases(self) -> dict[str, Recipe]:
        """The family of `standard`, in the order of their worth; or the user's own choice alone."""
        recipe = self.asked.recipe
        family, _, level = recipe.name.rpartition("-")
        if level not in ("standard", "best"):
            return {recipe.name: recipe}
        names = (f"{family}-{name}".lstrip("-") for name in _FAMILY)
        bases = {n: RECIPES[n].with_model(recipe.model) for n in names if n in RECIPES}
        return {
            name: adapted(base, self.adapt_to) if self.adapt_to else base
            for name, base in bases.items()
        }

    @property
    def cheap(self) -> str:
        return next(iter(self._bases))

    @property
    def ladder(self) -> list[str]:
        return list(self._bases)[1:] or [self.cheap]

    def recipe(self, name: str, variant: str = PLAIN, dial: int = 0) -> Recipe:
        """`dial` sets the cost: a frozen backbone's size, and otherwise the epochs."""
        base, own = self._bases[name], dict(VARIANTS[variant])
        if base.backbone or base.model:  # each has a size of its own
            own.pop("size", None)
        if base.backbone:
            own.pop("tta", None)
        elif base.tta == "affine":  # its passes over the test rows would cost half the training
            own.setdefault("tta", "none")
        own |= {"size" if base.is_frozen else "epochs": dial} if dial else {}
        changes = own | dict(self.settings)
        return base.changed({key: value for key, value in changes.items() if base.uses(key)})

    def plan(self, recipe: Recipe, seeds: int, refit: float = 0) -> Plan:
        return replace(self.asked, recipe=recipe, seeds=seeds, refit=refit, parts=())

    def variants(self, base: str) -> list[str]:
        """Those that differ for this recipe."""
        distinct = {self.recipe(base, variant): variant for variant in reversed(VARIANTS)}
        return [variant for variant in VARIANTS if variant in distinct.values()]
