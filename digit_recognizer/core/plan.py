"""What to train: a recipe, a kind of split, and seeds."""

import itertools
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from .errors import UserError
from .named_recipes import (
    BLENDS,
    adapted,
    apart_from_adapt,
    is_adaptable,
    named_recipe,
    origin,
    resolved,
)
from .progress import note
from .recipe import Recipe
from .shell import command_line
from .split import TENTH
from .task import IN_MEMORY, digest

Kind = Literal["cv", "split", "all-rows"]
MOST_MEMBERS = 1_000
ALL_ROWS = -1  # the fold of a refit, which holds no row out


class MemberId(NamedTuple):
    fold: int
    repeat: int  # which of the run's seeds

    def __str__(self) -> str:
        rows = "all" if self.fold == ALL_ROWS else f"fold{self.fold}"
        return f"{rows}-seed{self.repeat}"


@dataclass(frozen=True)
class Added:
    """What a run has beyond its data: more rows, corrected labels, another tool's predictions."""

    digest: str = ""
    flags: Sequence[tuple[str, str]] = field(default=(), compare=False)  # each with its value
    rows: Mapping[str, int] = field(default_factory=dict, compare=False)  # how many, by kind

    @property
    def is_import(self) -> bool:
        return any(flag == "import" for flag, _ in self.flags)


@dataclass(frozen=True)
class Plan:
    recipe: Recipe  # of a blend, only the name counts
    kind: Kind = "cv"
    folds: int = 5
    seed: int = 0
    # More seeds extend a run; they do not make another one.
    seeds: int = field(default=2, compare=False)
    parts: tuple[Plan, ...] = ()
    # So does a refit: a member on all rows for each seed, with this share of the recipe's epochs.
    refit: float = field(default=0.0, compare=False)
    added: Added = Added()

    def __post_init__(self) -> None:
        least = {"folds": 2 if self.kind == "cv" else 1, "seeds": 1, "seed": 0}
        for flag, low in least.items():
            if getattr(self, flag) < low:
                raise UserError(f"--{flag} {getattr(self, flag)}: give at least {low}.")
        if self.folds * self.seeds > MOST_MEMBERS:
            raise UserError(f"Folds × seeds may be {MOST_MEMBERS:,} at most. Give fewer.")
        if self.kind == "all-rows" and self.recipe.needs_validation:
            raise UserError(
                "--patience and schedule=plateau need rows to watch, and --all-rows leaves none. "
                "Drop --all-rows, or give --patience 0 and another schedule."
            )
        if self.parts and self.kind != "cv":
            raise UserError(
                f"{self.recipe.name} is a blend of cross-validations: use `digits train-cv` or "
                f"`digits run`. For one model, give --recipe {self.parts[0].recipe.name}."
            )

    @property
    def members(self) -> list[MemberId]:
        refits = [MemberId(ALL_ROWS, r) for r in range(self.seeds) if self.refit]
        return [MemberId(f, r) for r in range(self.seeds) for f in range(self.folds)] + refits

    def recipe_of(self, member: MemberId, rows: int) -> Recipe:
        if member.fold != ALL_ROWS or self.refit == 1:
            return self.recipe
        return self.recipe.changed(
            {"epochs": max(1, round(self.refit * self.recipe.epochs_for(rows)))}
        )

    @property
    def dealt(self) -> int:
        """Into how many folds the rows are dealt."""
        return self.folds if self.kind == "cv" else TENTH

    def holding_out(self, folds: np.ndarray) -> np.ndarray:
        """The dealt folds, with -1 for those that no member holds out."""
        return np.where((folds < self.folds) & (self.kind != "all-rows"), folds, -1)

    @property
    def trained(self) -> list[Plan]:
        """The plans that have members of their own."""
        return [plan for part in self.parts for plan in part.trained] or [self]

    @property
    def origin(self) -> tuple[str, dict]:
        return origin(self.recipe, [part.recipe for part in self.parts])

    def changed(self, **changes: Any) -> Plan:
        """Its parts too."""
        return replace(self, parts=tuple(p.changed(**changes) for p in self.parts), **changes)

    def seed_of(self, member: MemberId) -> int:
        entropy = [self.seed, member.fold % 2**32, member.repeat]
        return int(np.random.SeedSequence(entropy).generate_state(1)[0])

    def identity(self, data: Mapping[str, str], *within: object) -> str:
        """Of the run on that data or, given its split and a member, of that one job."""
        recipes = [plan.recipe.identity for plan in self.trained]
        recipes += [self.added.digest] if self.added.digest else []
        return digest(recipes, self.kind, self.folds, self.seed, sorted(data.items()), *within)

    def command(
        self, source: str, read_with: str, name: str, *, on_photos: bool = False, drawn: bool = True
    ) -> str:
        """The command that trains, or resumes, this plan; Python, if its model has no file."""
        base, changes = self.origin
        recipe = self.trained[0].recipe
        code = {"model": recipe.model, **recipe.code} if recipe.model else recipe.code
        code = {key: value.rpartition("@")[0] for key, value in code.items()}
        changes = {key: value for key, value in changes.items() if key not in code}
        if on_photos and not recipe.model and not recipe.backbone:
            changes["backbone"] = "none"
        if not drawn and is_adaptable(base):  # `changes` has all that adapting changed
            changes["adapt"] = False
        reading = {key: value for key, value in json.loads(read_with).items() if value}
        options: dict = {"recipe": base}
        options |= {"folds": self.folds, "seeds": self.seeds} if self.kind == "cv" else {}
        options |= {"seed": self.seed, "run": name} | ({"refit": True} if self.refit else {})
        words, added = ["digits", "train-cv" if self.kind == "cv" else "train"], self.added.flags
        if self.added.is_import:
            words, added, changes = ["digits", "import", *(file for _, file in added)], (), {}
            options = {"folds": self.folds, "run": name}
        elif source == IN_MEMORY or any(":" not in value for value in code.values()):

            def keywords(values: dict) -> str:
                return "".join(f", {key}={value!r}" for key, value in values.items())

            extra = [value for flag, value in added if flag == "extra"]
            options |= dict(added) | ({"extra": extra} if extra else {})
            data = "data" if source == IN_MEMORY else f"dr.load({source!r}{keywords(reading)})"
            own = "".join(f", {key}={repr(v) if ':' in v else v}" for key, v in code.items())
            return f"dr.cross_validate({data}{own}{keywords(options | changes)})"
        flags = {"data": source, **reading, **options, **code, "all_rows": self.kind == "all-rows"}
        for flag, value in [*flags.items(), *added]:
            if value is not False:
                words += ["--" + flag.replace("_", "-")] + [str(value)] * (value is not True)
        words += [word for key, value in changes.items() for word in ("--set", f"{key}={value}")]
        return command_line(*words)


def setting_name(typed: str) -> str:
    return typed.strip().lower().replace("-", "_")


def plans_for(
    base: Plan,
    recipes: Sequence[str | Recipe],
    settings: Iterable[tuple[str, object]] = (),
    models: Sequence[str] = (),
    kind_of_images: str = "",
    side: int = 0,
    is_drawn: bool = True,
) -> list[Plan]:
    """A plan like `base` for each combination, where a recipe, model or setting is repeated."""
    values: dict[str, list[object]] = {}
    for key, value in settings:
        values.setdefault(setting_name(key), []).append(value)
    if models and "layers" in values:
        raise UserError("--model replaces the setting `layers`. Give one of the two.")

    were_adapted: list[str] = []

    def plan(name: str | Recipe, model: str, changes: dict[str, object], seed: int) -> Plan:
        if isinstance(name, Recipe) or name not in BLENDS:
            recipe = (name if isinstance(name, Recipe) else named_recipe(name)).with_model(model)
            changes, adapts = apart_from_adapt(changes, is_drawn)
            if adapts and isinstance(name, str) and is_adaptable(name):
                recipe = adapted(recipe, side)
                were_adapted.append(name)
            used = {k: v for k, v in changes.items() if recipe.changed(changes).uses(k)}
            return replace(base, recipe=recipe.changed(used), seed=seed)
        if model:
            raise UserError(
                f"{name} is a blend of {', '.join(BLENDS[name])}, so it takes no --model. "
                "Name one of those."
            )
        # The parts' seeds count up from the blend's, so that they err apart.
        parts = (plan(part, "", changes, seed + i) for i, part in enumerate(BLENDS[name]))
        return replace(base, recipe=Recipe(name=name), parts=tuple(parts))

    plans = []
    for name, model, *chosen in itertools.product(recipes, models or [""], *values.values()):
        changes = dict(zip(values, chosen, strict=True))
        if isinstance(name, str) and not model:
            name = resolved(name, kind_of_images, changes)
        plans.append(plan(name, model, changes, base.seed))  # type: ignore[arg-type]
    if were_adapted and "adapt" not in values:
        note(
            "These images are not pen strokes, so the recipe distorts them less. "
            "--set adapt=false turns that off."
        )
    for key in values:
        if not any(part.recipe.uses(key) for found in plans for part in found.trained):
            note(
                f"{key} has no effect on {plans[0].recipe.name}, and is left out. To train a whole "
                "network, --set tune=all or --set backbone=none; on frozen features, tune=0."
            )
    return list(dict.fromkeys(plans))
