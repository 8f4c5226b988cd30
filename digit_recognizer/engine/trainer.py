"""Training plans into run folders: every missing member of every plan, through one queue."""

import math
import time
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from statistics import mean
from typing import Any

from ..core import ARTIFACTS, Result
from ..core.errors import DivergedError, UserError
from ..core.files import write_atomically
from ..core.plan import MemberId, Plan
from ..core.progress import Advance, note, progress, unwatched
from ..core.task import Task
from ..learners.learner import Learner
from ..learners.own_model import OwnModel
from ..stats import scores
from ..stats.decisions import likeliest_of
from ..store.run import DIVERGED, Run
from ..store.workspace import remember
from ..store.writing import locked, write_run
from .device import choose_device, describe_device
from .encoding import Encoder
from .jobs import TRAINING_COST, Job, Outcome, Share, run_on_a_node
from .placing import Place, Placer
from .workers import choose_jobs, run_heads, run_tasks


@dataclass(frozen=True, repr=False)
class Estimate(Result):
    members: int
    jobs: int
    device: str
    seconds: float


@dataclass(frozen=True)
class _Missing:
    whole: Place  # the run that was asked for, which `place` is or is a part of
    place: Place
    member: MemberId
    share: Share


@dataclass(frozen=True)
class Trainer:
    task: Task
    plans: Sequence[Plan]  # several are a sweep
    name: str | None = None
    models: Sequence[OwnModel] = ()
    asked: frozenset[str] = frozenset()  # the settings that the user gave
    requested_device: str = "auto"
    requested_jobs: int | None = None
    cluster: str | None = None  # a Ray address
    _encoded: dict[tuple, tuple[Any, Any, float]] = field(default_factory=dict)

    @cached_property
    def device(self) -> str:
        if all(part.recipe.engine == "numpy" for plan in self.plans for part in plan.trained):
            return "cpu"
        if self.cluster:  # to be asked only inside `train`, which connects to it
            from . import cluster

            return cluster.choose_device(self.requested_device)
        return choose_device(self.requested_device)

    @cached_property
    def _placer(self) -> Placer:
        named = {
            name: model
            for model in self.models
            for name in (model.identity, model.earlier_identity)
        }
        return Placer(self.task, self.plans[0], named, self.asked)

    def learner(self, plan: Plan, device: str = "cpu") -> Learner:
        own = self._placer.models.get(plan.recipe.model)
        return Learner.on(self.task, plan.recipe, own, device)

    def _checked_places(self) -> list[Place]:
        """A plan that cannot start must not leave a run behind, or become the latest."""
        for plan in self.plans:
            for part in plan.trained:
                if self.cluster and (part.recipe.backbone or self.task.train_pictures):
                    raise UserError("Photos and backbones train on this machine. Drop --cluster.")
                if not part.recipe.is_frozen:
                    self.learner(part).size()
        many = len(self.plans) > 1
        folders = [self._placer.folder(plan, self.name, is_one_of_many=many) for plan in self.plans]
        return list(map(self._placer.place, self.plans, folders))

    def _missing(self, places: list[Place]) -> list[_Missing]:
        queue = []
        for whole in places:
            found = []
            for place in whole.trained:
                plan, members = place.plan, place.missing()
                folds = {member.fold for member in members}
                shares = {f: Share.of(plan, f, place.split, self.task.labels) for f in folds}
                found += [_Missing(whole, place, member, shares[member.fold]) for member in members]
            # Seed by seed, but parts with a backbone one after another: each has its own inputs.
            has_backbone = any(place.plan.recipe.backbone for place in whole.trained)
            queue += found if has_backbone else sorted(found, key=lambda m: m.member.repeat)
        return queue

    def _write(self, place: Place, device: str) -> None:
        for part in place.parts:
            self._write(part, device)
        (place.folder / DIVERGED).unlink(missing_ok=True)
        write_run(place.folder, place.plan, self.task, place.split, device)

    def train(self) -> list[Run]:
        """One for each plan. Of several, one that diverged comes back unfinished."""
        folders = [place.folder for place in self._checked_places()]
        with ExitStack() as stack:
            if self.cluster:
                from .cluster import connected

                stack.enter_context(connected(self.cluster))
            device = f"{self.device} (Ray)" if self.cluster else describe_device(self.device)
            for folder in folders:
                stack.enter_context(locked(folder))
            places = list(map(self._placer.place, self.plans, folders))  # as they are, once locked
            queue = self._missing(places)
            if queue and not self.cluster:  # weights that cannot be had must leave no run behind
                self._inputs(queue[0].place.plan)
            for place in places:
                self._write(place, device)
                total = sum(len(part.plan.members) for part in place.trained)
                done = total - sum(missing.whole is place for missing in queue)
                note(f"Run {place.folder.name}: {done} of {total} members are trained.")
            remember(Run(folders[-1]))
            diverged = set[Place]()
            for is_frozen in (True, False):
                if own := [m for m in queue if m.place.plan.recipe.is_frozen == is_frozen]:
                    self._run(own, diverged)
            self._encoded.clear()
        runs = list(map(Run, folders))
        for run in runs:
            run.models = tuple(model.source for model in self.models)
        return runs

    def estimate(self) -> Estimate:
        """Times a few steps with as many members side by side as training would have."""
        if self.cluster:
            raise UserError("--estimate-only times this machine, not a --cluster. Drop one.")
        began = time.perf_counter()
        queue = self._missing(self._checked_places())
        jobs, costs, start_up, encoding = self._jobs(queue), [], 0.0, 0.0
        for place in dict.fromkeys(missing.place for missing in queue):
            own = [missing for missing in queue if missing.place is place]
            side_by_side = self._jobs(own) if place.plan.recipe.is_frozen else jobs
            encoding += self._inputs(place.plan, trial=True)[2]
            trials = [(job, self._job(own[0], trial=True).time) for job in range(side_by_side)]
            paces = [pace for _, pace in self._runner(place)(trials, side_by_side, unwatched)]
            # The first member of a process also pays for imports; later ones set up in no time.
            start_up = start_up or time.perf_counter() - began - max(p.timed for p in paces)
            for missing in own:
                trained, predicted = missing.share.work(place.plan.recipe, len(self.task.test_ids))
                predicted += missing.share.checks(place.plan.recipe)
                cost = mean(
                    trained * p.trained_image + predicted * p.predicted_image for p in paces
                )
                costs.append(cost * jobs / side_by_side)
        seconds = start_up + encoding + math.ceil(len(costs) / jobs) * mean(costs or [0])
        return Estimate(len(queue), jobs, self.device, seconds)

    def _work(self, queue: Iterable[_Missing]) -> int:
        amounts = [m.share.work(m.place.plan.recipe, len(self.task.test_ids)) for m in queue]
        return sum(TRAINING_COST * trained + predicted for trained, predicted in amounts)

    def _jobs(self, queue: list[_Missing]) -> int:
        learners = [self.learner(plan) for plan in {missing.place.plan for missing in queue}]
        rows = len(self.task.labels) + len(self.task.test_ids)
        return choose_jobs(
            self.requested_jobs, self.device, learners, len(queue), self._work(queue), rows
        )

    def _inputs(self, plan: Plan, *, trial: bool = False) -> tuple[Any, Any, float]:
        """The training and the test rows' and, after a trial, the seconds that all would take."""
        recipe, task = plan.recipe, self.task
        if (
            key := (recipe.backbone, recipe.size, recipe.tune, recipe.tta, trial)
        ) not in self._encoded:
            self._encoded.clear()  # one set at a time, as features can take a gigabyte
            encoder = Encoder(self.learner(plan, self.device), self.requested_jobs)
            train, seconds = encoder.timed_inputs(task.train_source, tta=True, trial=trial)
            test, more = train[:0], 0.0
            if len(task.test_ids):
                test, more = encoder.timed_inputs(task.test_source, tta=False, trial=trial)
            self._encoded[key] = train, test, seconds + more
        return self._encoded[key]

    def _runner(self, place: Place) -> Callable:
        rows = len(self.task.labels) + len(self.task.test_ids)
        return partial(run_heads, rows=rows) if place.plan.recipe.is_frozen else run_tasks

    def _order(self, missing: _Missing) -> tuple[Learner, int, Share]:
        plan = missing.place.plan
        learner = self.learner(plan, "cpu" if plan.recipe.engine == "numpy" else self.device)
        return learner, plan.seed_of(missing.member), missing.share

    def _job(self, missing: _Missing, *, trial: bool = False) -> Job:
        train, test, _ = self._inputs(missing.place.plan, trial=trial)
        return Job.of(*self._order(missing), (train, self.task.labels), test)

    def _on_cluster(
        self, queue: Iterable[_Missing], advance: Advance
    ) -> Generator[tuple[_Missing, Outcome], None, None]:
        from . import cluster

        tasks = ((missing, partial(run_on_a_node, *self._order(missing))) for missing in queue)
        data = replace(self.task, answers=None)
        advance(0)  # starts the clock, as the next report comes only with a finished member
        for missing, outcome in cluster.run_tasks(tasks, data, self.device, self.requested_jobs):
            advance(self._work([missing]))
            yield missing, outcome

    def _run(self, queue: list[_Missing], diverged: set[Place]) -> None:
        jobs = self._jobs(queue)
        if not self.cluster:
            self._inputs(queue[0].place.plan)  # its progress comes first
        wanted = (missing for missing in queue if missing.whole not in diverged)
        where = "on the cluster" if self.cluster else f"{jobs} at a time"
        title = f"Training {len(queue)} on {self.device}, {where}"
        with (
            progress(title, self._work(queue)) as advance,
            closing(
                self._on_cluster(wanted, advance)
                if self.cluster
                else self._runner(queue[0].place)(
                    ((m, self._job(m).run) for m in wanted), jobs, advance
                )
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
                        held_out = f": {right.mean():.3%} held out"
                    note(f"{name} saved after {member.seconds:.0f} s{held_out}")
                elif missing.whole not in diverged:
                    diverged.add(missing.whole)
                    write_atomically(folder / DIVERGED, f"{name}: {outcome}".encode())
                    if len(diverged) == len(self.plans):
                        raise DivergedError(f"{name}: {outcome}")
                    note(f"{name}: {outcome} The sweep goes on without this run.")
