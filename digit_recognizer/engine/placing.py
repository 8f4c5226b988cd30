"""The folder and the split of each run that is wanted: an earlier one's, if it can be resumed."""

import contextlib
import glob
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from ..core.errors import UserError
from ..core.named_recipes import RECIPES, adapted
from ..core.plan import ALL_ROWS, MemberId, Plan
from ..core.progress import note
from ..core.split import Split, deal
from ..core.task import Task, strata_of
from ..datasets.grouping import groups_of
from ..learners.learner import Learner
from ..learners.own_model import OwnModel
from ..store.formats import LATER_SETTINGS, earlier_folds
from ..store.run import Run
from ..store.workspace import all_runs, folder_for, stored_folds
from ..store.writing import require_no_orphans
from .inference import repeats_the_run

MOST_TORN = 0.05  # of the rows, in an earlier run that is resumed without being named


@dataclass(frozen=True, eq=False)
class Place:
    plan: Plan
    folder: Path
    split: Split
    parts: list[Place]
    existing: Run | None

    @property
    def trained(self) -> list[Place]:
        return [place for part in self.parts for place in part.trained] or [self]

    def missing(self) -> list[MemberId]:
        run = self.existing
        if not run or run.record.get("split", self.split.digest) != self.split.digest:
            return self.plan.members
        absent = run.missing(self.plan)
        return [m for m in self.plan.members if m in absent or not run.weights(m)]


@dataclass(frozen=True)
class Placer:
    task: Task
    like: Plan  # all plans of one command have its kind and folds
    models: Mapping[str, OwnModel] = field(default_factory=dict)
    asked: frozenset[str] = frozenset()  # the settings that the user gave

    @cached_property
    def split(self) -> Split:
        task, plan, groups = self.task, self.like, groups_of(self.task)
        count, needed = len(np.unique(groups)), max(plan.folds, 4 if task.group_by else 6)
        if count < needed:
            what = f"groups by {task.group_by}" if task.group_by else "different images"
            raise UserError(
                f"{task.source}: {count} {what}, where training needs at least {needed}. Use more "
                f"rows, or fewer --folds{', or --group none' if task.group_by else ''}."
            )
        earlier = stored_folds(task, plan.folds) if plan.kind == "cv" else None
        folds = deal(task.train_keys, strata_of(task.labels), groups, plan.dealt, earlier)
        return Split(plan.holding_out(folds), groups, task.train_keys)

    def folder(self, plan: Plan, name: str | None, *, is_one_of_many: bool) -> Path:
        if name is not None and not is_one_of_many:
            return folder_for(name)
        stem = f"{plan.recipe.name}-{plan.kind}" if name is None else name
        own = folder_for(f"{stem}-{plan.identity(self.task.digests)[:6]}")
        # Earlier formats took other digits for the same run.
        for run in all_runs(glob.escape(stem) + "-" + "[0-9a-f]" * 6) if not own.exists() else ():
            with contextlib.suppress(UserError):
                differing = self._differences(plan, run)
                if not differing and run.split.torn.mean() <= MOST_TORN:
                    return run.folder
                if differing in ([], ["groups"]) and run.inherited:
                    note(f"{run.name} is not resumed: its folds part rows that belong together.")
        return own

    def place(self, plan: Plan, folder: Path) -> Place:
        """Finished seeds and refits stay, though not asked for. A blend has those of all parts."""
        found = self._place(plan, folder)
        seeds = min(_finished_seeds(place.existing) for place in found.trained)
        refit = min(_finished_refit(place.existing) for place in found.trained) or plan.refit
        if seeds <= plan.seeds and refit == plan.refit:
            return found
        return self._place(plan.changed(seeds=max(seeds, plan.seeds), refit=refit), folder)

    def finished(self, plan: Plan) -> Run | None:
        """A run of this plan under any name, if there is one."""
        for run in all_runs():
            with contextlib.suppress(UserError):
                is_alike = not self._differences(plan, run) and not run.missing()
                if is_alike and np.array_equal(run.folds, self.split.folds):
                    return run
        return None

    def _place(self, plan: Plan, folder: Path) -> Place:
        require_no_orphans(folder, "." if plan.parts else "**")
        run = Run(folder) if (folder / "run.json").exists() else None
        if run and (differing := self._differences(plan, run)):
            hint = f" For its own groups, give --group {run.group_by or 'none'}."
            hint = hint if differing == ["groups"] else ""
            if "backbone" in differing and not run.plan.recipe.backbone:
                hint = " To go on with it, add --set backbone=none."
            elif not self.task.is_drawn and {"shift", "focus"} <= set(differing):
                hint = " If it was trained without adapting, add --set adapt=false."
            raise UserError(
                f"{folder} already holds another run (it differs in: {', '.join(differing)}). "
                f"Give another --run, or leave --run out.{hint}"
            )
        parts = [self._place(part, folder / "parts" / str(i)) for i, part in enumerate(plan.parts)]
        plan = replace(self._as_begun(plan, run), parts=tuple(part.plan for part in parts))
        return Place(plan, folder, self._split_of(run) if run else self.split, parts, run)

    def _as_begun(self, plan: Plan, run: Run | None) -> Plan:
        """A run goes on as it began, though its recipe's name has since gained a setting."""
        if run and run.predates_adapting:
            plan = self._unadapted(plan, run)
        if not run or not run.inherited:
            return plan
        kept = {name: getattr(run.plan.recipe, name) for name in LATER_SETTINGS - self.asked}
        own = self.models.get(plan.recipe.model)
        if own and own.earlier_identity == run.plan.recipe.model:
            learner = Learner.on(self.task, run.plan.recipe, own)
            is_untried = run.missing() == run.plan.members or run.plan.kind == "all-rows"
            if is_untried or repeats_the_run(run, learner):
                kept["model"] = own.earlier_identity
        return replace(plan, recipe=replace(plan.recipe, **kept))

    def _unadapted(self, plan: Plan, run: Run) -> Plan:
        recipe = plan.recipe
        if "adapt" in self.asked or self.task.is_drawn or recipe.name not in RECIPES:
            return plan
        named = RECIPES[recipe.name].with_model(recipe.model)
        new = adapted(named, max(self.task.shape[1:]))
        kept = {
            name: before
            for name, before in named.settings(unlike=new).items()
            if name not in self.asked
            and getattr(recipe, name) == getattr(new, name)
            and getattr(run.plan.recipe, name) == before
        }
        return replace(plan, recipe=replace(recipe, **kept))

    def for_comparing(self) -> Placer:
        """Among adapted runs, one that predates adapting would lose for that reason alone."""
        return replace(self, asked=self.asked | {"adapt"})

    def _differences(self, plan: Plan, run: Run) -> list[str]:
        if len(plan.parts) != len(run.parts) or run.is_blended_by_hand:
            return ["being a blend"]
        found = [
            name
            for names in map(self._differences, plan.parts, run.parts, strict=True)
            for name in names
        ]
        found += self._as_begun(plan, run).recipe.settings(unlike=run.plan.recipe)
        found += [n for n in ("kind", "folds", "seed") if vars(plan)[n] != vars(run.plan)[n]]
        found += ["--extra, --pseudo or --relabel"] * (plan.added != run.plan.added)
        if not found:
            mine = self.task.digests
            is_unchanged = run.is_earlier_format and run.fingerprint == self.task.fingerprint
            theirs = mine | {"groups": ""} if is_unchanged else run.digests
            found += [name for name in mine if mine[name] != theirs[name]]
        return list(dict.fromkeys(found))

    def _split_of(self, run: Run) -> Split:
        """Its own, which is never dealt again unless its file is damaged."""
        folds = None
        with contextlib.suppress(UserError):
            if not run.is_earlier_format:
                return run.split
            folds = run.folds
        if folds is None and not run.inherited:
            return self.split
        folds = earlier_folds(run.plan, self.task) if folds is None else folds
        return Split(folds, groups_of(self.task), self.task.train_keys)


def _finished_refit(run: Run | None) -> float:
    refits = [MemberId(ALL_ROWS, seed) for seed in range(_finished_seeds(run))]
    return run.plan.refit if run and all(run.file(m).path.exists() for m in refits) else 0


def _finished_seeds(run: Run | None) -> int:
    if not run:
        return 0
    unbegun = {
        m.repeat for m in run.missing() if m.fold != ALL_ROWS and not run.file(m).path.exists()
    }
    return 1 + max(set(range(run.plan.seeds)) - unbegun, default=0)
