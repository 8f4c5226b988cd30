"""What to train: a recipe, a split and seeds."""

import hashlib
import itertools
import json
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from ..datasets.competition import Competition
from ..errors import UserError
from ..training.named_recipes import BLENDS, named_recipe, origin
from ..training.own_model import OwnModel
from ..training.recipe import Recipe

Kind = Literal["cv", "split", "all-rows"]
MOST_MEMBERS = 1_000


class MemberId(NamedTuple):
    fold: int
    repeat: int  # which of the run's seeds

    def __str__(self) -> str:
        return f"fold{self.fold}-seed{self.repeat}"


@dataclass(frozen=True)
class Plan:
    recipe: Recipe
    kind: Kind = "cv"
    folds: int = 5
    seed: int = 0
    # More seeds extend a run; they do not make another one.
    seeds: int = field(default=2, compare=False)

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

    @property
    def members(self) -> list[MemberId]:
        return [MemberId(f, r) for r in range(self.seeds) for f in range(self.folds)]

    def seed_of(self, member: MemberId) -> int:
        return int(np.random.SeedSequence([self.seed, *member]).generate_state(1)[0])

    def default_name(self, fingerprint: str) -> str:
        identity = [self.recipe.settings(), self.kind, self.folds, self.seed, fingerprint]
        digest = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()
        return f"{self.recipe.name}-{self.kind}-{digest[:6]}"

    def command(self, source: str, read_with: str, name: str, parts: Sequence[Recipe] = ()) -> str:
        """The command that trains, or resumes, this plan; Python, if its model has no file."""
        base, changes = origin(self.recipe, parts)
        model = self.recipe.model.rpartition("@")[0]
        split = {"folds": self.folds, "seeds": self.seeds} if self.kind == "cv" else {}
        options = {"recipe": base, **split, "seed": self.seed, "run": name}
        reading = {key: value for key, value in json.loads(read_with).items() if value}
        if model and ":" not in model:

            def keywords(values: dict) -> str:
                return "".join(f", {key}={value!r}" for key, value in values.items())

            data = f"dr.load({source!r}{keywords(reading)})"
            return f"dr.cross_validate({data}, model={model}{keywords(options | changes)})"
        words = ["digits", "train-cv" if self.kind == "cv" else "train"]
        flags = {"data": source, **reading, **options, "model": model}
        for flag, value in (flags | {"all_rows": self.kind == "all-rows"}).items():
            if value is not False and value != "":
                words += ["--" + flag.replace("_", "-")] + [str(value)] * (value is not True)
        words += [word for key, value in changes.items() for word in ("--set", f"{key}={value}")]
        return shlex.join(words)


def blend_among(names: Sequence[str | Recipe]) -> str:
    return next((name for name in names if isinstance(name, str) and name in BLENDS), "")


def plans_for(
    recipes: Sequence[Recipe], blend: str, kind: Kind, folds: int, seed: int, seeds: int
) -> list[Plan]:
    """A sweep's runs share the base seed. A blend's parts count up from it, to err apart."""
    return [
        Plan(recipe, kind, folds, seed + part if blend else seed, seeds)
        for part, recipe in enumerate(recipes)
    ]


def choose_recipes(
    competition: Competition,
    names: Sequence[str | Recipe] = (),
    settings: Iterable[tuple[str, object]] = (),
    model: OwnModel | None = None,
) -> list[Recipe]:
    """One recipe, or a sweep: one for each combination, where a name or setting is repeated.

    A named blend gives its parts, each with the settings.
    """
    values: dict[str, list[object]] = {}
    for key, value in settings:
        values.setdefault(key.strip().lower().replace("-", "_"), []).append(value)
    if model and "layers" in values:
        raise UserError("--model replaces the setting `layers`. Give one of the two.")
    if blend := blend_among(names):
        if model or len(names) > 1 or any(len(given) > 1 for given in values.values()):
            raise UserError(
                f"{blend} is a blend of {', '.join(BLENDS[blend])}, so it takes no --model and "
                "cannot be swept. Name one of those, or train it alone and use `digits compare`."
            )
        names = BLENDS[blend]
    recipes = []
    for name in names or ["quick" if competition.source == "demo" else "standard"]:
        base = name if isinstance(name, Recipe) else named_recipe(name)
        if model:
            base = base.with_model(model.identity)
        for combination in itertools.product(*values.values()):
            recipes.append(base.changed(dict(zip(values, combination, strict=True))))
    return recipes if blend else list(dict.fromkeys(recipes))
