"""Training plans into run folders: every missing member of every plan, through one queue."""

from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from ..core import ARTIFACTS
from ..core.budget import Budget
from ..core.errors import DivergedError, UserError
from ..core.files import write_atomically
from ..core.plan import ALL_ROWS, MemberId, Plan
from ..core.progress import Advance, note, progress
from ..core.recipe import Recipe
from ..core.task import Task
from ..learners.learner import Learner
from ..learners.own_code import OwnCode
from ..stats import scores
from ..stats.decisions import likeliest_of
from ..store.run import DIVERGED, Run
from ..store.workspace import remember
from ..store.writing import locked, write_run
from .additions import Additions
from .device import choose_device, describe_device
from .encoding import Encoder
from .jobs import TRAINING_COST, Job, Outcome, Share, run_on_a_node
from .placing import Place, Placer
from .workers import choose_jobs, cores, run_jobs

MOST_THREADS = 8  # for a single model, whose batches are too small to share among more


@dataclass(frozen=True, eq=False)
class Missing:
    whole: Place  # the run that was asked for, which `place` is or is a part of
    place: Place
    member: MemberId
    share: Share

    @property
    def recipe(self) -> Recipe:
        return self.place.plan.recipe_of(self.member, len(self.share.train))


@dataclass(frozen=True)
class Trainer:
    task: Task
    plans: Sequence[Plan]  # several are a sweep
    placer: Placer
    name: str | None = None
    settings: Mapping[str, object] = field(default_factory=dict)  # those that the user gave
    code: Mapping[str, OwnCode] = field(default_factory=dict)  # by identity
    additions: Additions = field(default_factory=Additions)
    requested_device: str = "auto"
    requested_jobs: int | None = None
    cluster: str | None = None  # a Ray address
    budget: Budget | None = None
    as_read: Task | None = None  # `task` lacks any training rows that are test images
    is_a_step: bool = False  # towards another run, which later stages are to take
    _encoded: dict[tuple, tuple[Any, Any, float]] = field(default_factory=dict)

    @cached_property
    def device(self) -> str:
        if all(part.recipe.engine == "numpy" for plan in self.plans for part in plan.trained):
            return "cpu"
        if self.cluster:  # to be asked only inside `train`, which connects to it
            from . import cluster

            return cluster.choose_device(self.requested_device)
        return choose_device(self.requested_device)

    def learner(self, recipe: Recipe, device: str = "cpu") -> Learner:
        learner = Learner.on(self.task, recipe, self.placer.models.get(recipe.model), device)
        return replace(learner, code={name: self.code[name] for name in recipe.code.values()})

    def checked_places(self) -> list[Place]:
        """A plan that cannot start must not leave a run behind, or become the latest."""
        for plan in self.plans:
            for part in plan.trained:
                if self.cluster and (part.recipe.backbone or self.task.train_pictures):
                    raise UserError("Photos and backbones train on this machine. Drop --cluster.")
                if not part.recipe.is_frozen:
                    self.learner(part.recipe).size()
                self.learner(part.recipe).check(self.task.labels)
        many = len(self.plans) > 1
        folders = [self.placer.folder(plan, self.name, is_one_of_many=many) for plan in self.plans]
        return list(map(self.placer.place, self.plans, folders, strict=True))

    def _share(self, place: Place, fold: int) -> Share:
        share = Share.of(place.plan, fold, place.split, self.task.labels)
        return replace(share, train=np.hstack([share.train, self.additions.rows(self.task, fold)]))

    def missing(self, places: list[Place]) -> list[Missing]:
        queue = []
        for whole in places:
            found = []
            for place in whole.trained:
                members = place.missing()
                shares = {fold: self._share(place, fold) for fold in {m.fold for m in members}}
                found += [Missing(whole, place, member, shares[member.fold]) for member in members]
            # Seed by seed, but parts with a backbone one after another: each has its own inputs.
            has_backbone = any(place.plan.recipe.backbone for place in whole.trained)
            if not has_backbone:
                found.sort(key=lambda m: (m.member.fold == ALL_ROWS, m.member.repeat))
            queue += found
        return queue

    def _write(self, place: Place, device: str) -> None:
        for part in place.parts:
            self._write(part, device)
        learner = self.learner(place.plan.recipe, self.device)
        if not (self.cluster or place.parts) and (half := learner.half):
            device = f"{device} in {half}"
        (place.folder / DIVERGED).unlink(missing_ok=True)
        write_run(place.folder, place.plan, self.task, place.split, device)

    def train(self) -> list[Run]:
        """One for each plan. Of several, one that diverged comes back unfinished."""
        folders = [place.folder for place in self.checked_places()]
        with ExitStack() as stack:
            if self.cluster:
                from .cluster import connected

                stack.enter_context(connected(self.cluster))
            device = f"{self.device} (Ray)" if self.cluster else describe_device(self.device)
            for folder in folders:
                stack.enter_context(locked(folder))
            # As they are, once locked.
            places = list(map(self.placer.place, self.plans, folders, strict=True))
            queue = self.missing(places)
            if queue and not self.cluster:  # weights that cannot be had must leave no run behind
                self.inputs(queue[0].place.plan)
            for plan, place in zip(self.plans, places, strict=True):
                self._write(place, device)
                if place.plan.trained[0].recipe.shift != plan.trained[0].recipe.shift:
                    note(
                        f"{place.folder.name} goes on as it began, without adapting. "
                        "--set adapt=true, under another name or none, trains a new run."
                    )
                total = sum(len(part.plan.members) for part in place.trained)
                done = total - sum(missing.whole is place for missing in queue)
                if done < total or not self.is_a_step:
                    left = (
                        f"{total - done} of its {total} models are" if done else f"{total} models"
                    )
                    left = "1 model" if total == 1 else left
                    state = "trained already" if done == total else f"{left} to train"
                    note(f"Run {place.folder.name}: {state}.")
            if not self.is_a_step:
                remember(Run(folders[-1]))
            diverged = set[Place]()
            for is_frozen in (True, False):
                if own := [m for m in queue if m.place.plan.recipe.is_frozen == is_frozen]:
                    self._run(own, diverged)
            self._encoded.clear()
        runs = list(map(Run, folders))
        for run in runs:
            run.models = tuple(model.source for model in self.placer.models.values())
        return runs

    def screen(self, fold: int) -> dict[Plan, np.ndarray]:
        """Each plan's first member's probabilities for one fold's rows. Nothing is saved."""
        places = [Place(plan, Path(), self.placer.split, [], None) for plan in self.plans]
        queue = [Missing(p, p, MemberId(fold, 0), self._share(p, fold)) for p in places]
        self.inputs(self.plans[0])
        jobs = ((missing, self.job(missing)) for missing in queue)
        tasks = ((missing, replace(job, test=job.test[:0]).run) for missing, job in jobs)
        found = {}
        with progress(f"Screening {len(queue)} candidates", self._work(queue, 0)) as advance:
            run = self.runner(self.plans[0].recipe)
            with closing(run(tasks, self.jobs(queue), advance)) as outcomes:
                for missing, outcome in outcomes:
                    if isinstance(outcome, DivergedError):
                        raise outcome
                    found[missing.place.plan] = outcome[0].oof_tta
        return found

    def _work(self, queue: Iterable[Missing], test_rows: int | None = None) -> int:
        test_rows = len(self.task.test_ids) if test_rows is None else test_rows
        amounts = [missing.share.work(missing.recipe, test_rows) for missing in queue]
        return sum(TRAINING_COST * trained + predicted for trained, predicted in amounts)

    @property
    def _rows(self) -> int:
        added = sum(len(more.images) for more in self.additions.more)
        return len(self.task.labels) + added + len(self.task.test_ids)

    def jobs(self, queue: list[Missing]) -> int:
        learners = [self.learner(recipe) for recipe in {missing.recipe for missing in queue}]
        sizes = len(queue), self._work(queue), self._rows
        return choose_jobs(self.requested_jobs, self.device, learners, *sizes)

    def jobs_for(self, plan: Plan, members: int) -> int:
        place = Place(plan, Path(), self.placer.split, [], None)
        return self.jobs([Missing(place, place, MemberId(0, 0), self._share(place, 0))] * members)

    def inputs(self, plan: Plan, *, trial: bool = False) -> tuple[Any, Any, float]:
        """The training and the test rows' and, after a trial, the seconds that all would take."""
        recipe, task = plan.recipe, self.task
        key = recipe.backbone, recipe.size, recipe.tune, recipe.tta, trial, plan.added
        if key not in self._encoded:
            self._encoded.clear()  # one set at a time, as features can take a gigabyte
            encoder = Encoder(self.learner(recipe, self.device), self.requested_jobs)
            train, seconds = encoder.timed_inputs(
                self.additions.images(task), tta=True, trial=trial
            )
            test, more = train[:0], 0.0
            if len(task.test_ids):
                test, more = encoder.timed_inputs(task.test_source, tta=False, trial=trial)
            self._encoded[key] = train, test, seconds + more
        return self._encoded[key]

    def runner(self, recipe: Recipe) -> Callable:
        device = "cpu" if recipe.engine == "numpy" else self.device
        return partial(run_jobs, device=device, head_rows=self._rows if recipe.is_frozen else None)

    def _order(self, missing: Missing) -> tuple[Learner, int, Share, np.ndarray]:
        recipe, member = missing.recipe, missing.member
        learner = self.learner(recipe, "cpu" if recipe.engine == "numpy" else self.device)
        if len(self.plans) == 1 and missing.place.plan.kind != "cv" and not self.cluster:
            learner = replace(learner, threads=self.requested_jobs or min(cores(), MOST_THREADS))
        labels = self.additions.labels(self.task, member.fold)
        return learner, missing.place.plan.seed_of(member), missing.share, labels

    def job(self, missing: Missing, *, trial: bool = False) -> Job:
        train, test, _ = self.inputs(missing.place.plan, trial=trial)
        learner, seed, share, labels = self._order(missing)
        return Job.of(learner, seed, share, (train, labels), test)

    def _on_cluster(
        self, queue: Iterable[Missing], advance: Advance, work: Mapping[Missing, int]
    ) -> Generator[tuple[Missing, Outcome]]:
        from . import cluster

        tasks = ((missing, partial(run_on_a_node, *self._order(missing))) for missing in queue)
        data = replace(
            self.task, answers=None, train_images=np.asarray(self.additions.images(self.task))
        )
        advance(0)  # starts the clock, as the next report comes only with a finished member
        for missing, outcome in cluster.run_tasks(tasks, data, self.device, self.requested_jobs):
            advance(work[missing])
            yield missing, outcome

    def _run(self, queue: list[Missing], diverged: set[Place]) -> None:
        jobs = self.jobs(queue)
        if not self.cluster:
            self.inputs(queue[0].place.plan)  # its progress comes first
        wanted = (missing for missing in queue if missing.whole not in diverged)
        where = "on the cluster" if self.cluster else f"{jobs} at a time"
        title = f"Training on {self.device}, {where}"
        recipes = {missing.recipe for missing in queue}
        costs = {own: self.learner(own).cost() if len(recipes) > 1 else 1 for own in recipes}
        work = {missing: costs[missing.recipe] * self._work([missing]) for missing in queue}
        tasks = ((m, replace(self.job(m), cost=costs[m.recipe]).run) for m in wanted)
        with (
            progress(title, sum(work.values())) as advance,
            closing(
                self._on_cluster(wanted, advance, work)
                if self.cluster
                else self.runner(queue[0].recipe)(tasks, jobs, advance)
            ) as outcomes,
        ):
            for missing, outcome in outcomes:
                folder = missing.place.folder
                name = f"{folder.relative_to(ARTIFACTS)} {missing.member}"
                if not isinstance(outcome, DivergedError):
                    member = replace(outcome[0], test_digest=self.task.test_digest)
                    Run(folder).save(missing.member, member, outcome[1])
                    labels = self.task.labels[missing.share.held_out]
                    held_out = ""
                    if len(labels):
                        right = scores.accuracy(labels, likeliest_of(labels, member.oof))
                        held_out = f", right on {right.mean():.2%} of the rows that it did not see"
                    note(f"{name} saved after {member.seconds:.0f} s{held_out}")
                elif missing.whole not in diverged:
                    diverged.add(missing.whole)
                    write_atomically(folder / DIVERGED, f"{name}: {outcome}".encode())
                    if len(diverged) == len(self.plans):
                        raise DivergedError(f"{name}: {outcome}")
                    note(f"{name}: {outcome} The sweep goes on without this run.")
