"""Training plans into run folders: every missing member of every plan, through one queue."""

import hashlib
import math
import statistics
import time
from collections.abc import Generator, Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from ..datasets.competition import Competition
from ..errors import DivergedError, UserError
from ..files import write_atomically
from ..reporting.progress import note, progress
from ..stats.accuracy import Accuracy
from ..training.device import choose_device, describe_device
from ..training.own_model import OwnModel
from .blending import write_blend
from .folds import SPLIT_FOLDS, assign_folds, require_enough_rows
from .member import TRAINING_COST, Assignment, Split, train_on_a_node
from .member_file import Member
from .plan import MemberId, Plan
from .store import DIVERGED, Run, locked
from .workers import Advance, choose_jobs, run_tasks
from .workspace import ARTIFACTS, folder_for, remember


@dataclass(frozen=True)
class Estimate:
    members: int
    jobs: int
    device: str
    seconds: float


@dataclass(frozen=True)
class _Task:
    plan: Plan
    folder: Path
    member: MemberId
    split: Split


def _require_no_members(folder: Path, within: str) -> None:
    if any(folder.glob(f"{within}/members/*.safetensors")):
        raise UserError(
            f"{folder}: it has members but no run.json to say how they were trained. "
            "Restore that file, or give another --run."
        )


@dataclass(frozen=True)
class Trainer:
    competition: Competition
    plans: Sequence[Plan]  # several are a sweep or a named blend's parts, on the same split
    name: str | None = None
    model: OwnModel | None = None
    requested_device: str = "auto"
    requested_jobs: int | None = None
    cluster: str | None = None  # a Ray address
    blend: str = ""  # its name, if the plans are a blend's parts

    @cached_property
    def device(self) -> str:
        if all(plan.recipe.engine == "numpy" for plan in self.plans):
            return "cpu"
        if self.cluster:  # to be asked only inside `train`, which connects to it
            from . import cluster

            return cluster.choose_device(self.requested_device)
        return choose_device(self.requested_device)

    @cached_property
    def folds(self) -> np.ndarray:
        plan, keys, labels = self.plans[0], self.competition.train_keys, self.competition.labels
        if plan.kind == "cv":
            return assign_folds(keys, labels, plan.folds)
        held_out = (assign_folds(keys, labels, SPLIT_FOLDS) == 0) & (plan.kind == "split")
        return np.where(held_out, 0, -1)

    def train(self) -> list[Run]:
        folders = self._folders()
        self._check()
        with ExitStack() as stack:
            if self.cluster:
                from .cluster import connected

                stack.enter_context(connected(self.cluster))
            device = f"{self.device} (Ray)" if self.cluster else describe_device(self.device)
            for folder in [self._blend_folder(), *folders] if self.blend else folders:
                stack.enter_context(locked(folder))
            plans = list(map(self._with_finished_seeds, self.plans, folders))
            if self.blend:  # a seed is finished only once every part has it
                plans = [replace(plan, seeds=min(p.seeds for p in plans)) for plan in plans]
            runs = [
                Run.write(folder, plan, self.competition, self.folds, device=device)
                for plan, folder in zip(plans, folders, strict=True)
            ]
            tasks = [task for run in runs for task in self._tasks(run.plan, run.folder)]
            if self.blend:
                tasks.sort(key=lambda task: task.member.repeat)
                runs = [write_blend(self._blend_folder(), runs, self.blend)]
            remember(runs[-1])
            for run in runs:
                run.models = (self.model.source,) if self.model else ()
                done = run.member_count - len(run.missing())
                note(f"Run {run.name}: {done} of {run.member_count} members are trained.")
            if tasks:
                self._train_members(tasks)
            if runs[-1].missing():  # it diverged
                remember([run for run in runs if not run.missing()][-1])
        return runs

    def estimate(self) -> Estimate:
        """Times a few steps with as many members side by side as training would have."""
        if self.cluster:
            raise UserError("--estimate-only times this machine, not a --cluster. Drop one.")
        began = time.perf_counter()
        self._check()
        by_plan = [self._tasks(p, f) for p, f in zip(self.plans, self._folders(), strict=True)]
        tasks = [task for group in by_plan for task in group]
        jobs, costs, start_up = self._jobs(tasks), [], 0.0
        for group in filter(None, by_plan):
            trials = [(job, self._assignment(group[0]).time) for job in range(jobs)]
            paces = [pace for _, pace in run_tasks(trials, jobs, lambda amount: None)]
            # The first member of a process also pays for imports; later ones set up in no time.
            timed = max(pace.spent - pace.setup for pace in paces)
            start_up = start_up or time.perf_counter() - began - timed
            for task in group:
                trained, predicted = self._work(task)
                predicted += task.split.checks(task.plan.recipe)
                costs.append(
                    trained * statistics.mean(pace.trained_image for pace in paces)
                    + predicted * statistics.mean(pace.predicted_image for pace in paces)
                )
        waves = math.ceil(len(costs) / jobs)
        return Estimate(
            len(tasks), jobs, self.device, start_up + waves * statistics.mean(costs or [0])
        )

    def _check(self) -> None:
        """A plan that cannot start must not leave a run behind, or become the latest."""
        from ..training.classifier import Classifier
        from ..training.isolation import isolated

        competition = self.competition
        require_enough_rows(competition.train_keys, self.plans[0].folds, competition.source)
        for plan in self.plans:
            with isolated(0, "cpu"):
                Classifier(plan.recipe, competition.shape, len(competition.classes), self.model)

    def _default_names(self) -> list[str]:
        return [plan.default_name(self.competition.fingerprint) for plan in self.plans]

    def _blend_folder(self) -> Path:
        digest = hashlib.sha256(" ".join(self._default_names()).encode()).hexdigest()
        folder = folder_for(f"{self.blend}-cv-{digest[:6]}" if self.name is None else self.name)
        if (folder / "run.json").exists() and Run(folder).plan.recipe.name != self.blend:
            raise UserError(f"{folder} already holds another run. Give another --run.")
        _require_no_members(folder, ".")
        return folder

    def _folders(self) -> list[Path]:
        if self.blend:
            parts = self._blend_folder() / "parts"
            return [parts / str(index) for index in range(len(self.plans))]
        names = self._default_names()
        if self.name is not None:
            sweep = len(names) > 1
            names = [f"{self.name}-{name[-6:]}" if sweep else self.name for name in names]
        return [folder_for(name) for name in names]

    def _existing(self, plan: Plan, folder: Path) -> Run | None:
        if not (folder / "run.json").exists():
            return None
        run = Run(folder)
        differing = list(plan.recipe.settings(unlike=run.plan.recipe))
        differing += [n for n in ("kind", "folds", "seed") if vars(plan)[n] != vars(run.plan)[n]]
        differing += ["data"] * (run.fingerprint != self.competition.fingerprint)
        if differing or run.parts:
            raise UserError(
                f"{folder} already holds another run (it differs in: "
                f"{'being a blend' if run.parts else ', '.join(differing)}). "
                "Give another --run, or leave --run out."
            )
        return run

    def _with_finished_seeds(self, plan: Plan, folder: Path) -> Plan:
        """Asking for fewer seeds never drops finished ones."""
        if not (existing := self._existing(plan, folder)):
            _require_no_members(folder, "**")
            return plan
        unbegun = {m.repeat for m in existing.missing() if not existing.member_path(m).exists()}
        finished = set(range(existing.plan.seeds)) - unbegun
        return replace(plan, seeds=max(plan.seeds, 1 + max(finished, default=0)))

    def _tasks(self, plan: Plan, folder: Path) -> list[_Task]:
        run = self._existing(plan, folder)
        splits = [Split.of(plan, f, self.competition, self.folds) for f in range(plan.folds)]
        members = run.missing(plan) if run else plan.members
        return [_Task(plan, folder, member, splits[member.fold]) for member in members]

    def _work(self, task: _Task) -> tuple[int, int]:
        return task.split.work(task.plan.recipe, len(self.competition.test_images))

    def _total_work(self, tasks: list[_Task]) -> int:
        return sum(TRAINING_COST * trained + other for trained, other in map(self._work, tasks))

    def _jobs(self, tasks: list[_Task]) -> int:
        size = self.competition.train_images.nbytes + self.competition.test_images.nbytes
        work = self._total_work(tasks)
        return choose_jobs(self.requested_jobs, self.device, len(tasks), work, size)

    def _assignment(self, task: _Task) -> Assignment:
        return Assignment.of(
            task.plan, task.member, task.split, self.competition, self.model, self.device
        )

    def _on_cluster(
        self, tasks: Iterable[_Task], advance: Advance
    ) -> Generator[tuple[_Task, Member | DivergedError], None, None]:
        from . import cluster

        queue = (
            (t, partial(train_on_a_node, t.plan, t.member, self.model, self.device)) for t in tasks
        )
        data = replace(self.competition, answers=None), self.folds
        advance(0)  # starts the clock, as the next report comes only with a finished member
        for task, member in cluster.run_tasks(queue, data, self.device, self.requested_jobs):
            advance(self._total_work([task]))
            yield task, member

    def _train_members(self, tasks: list[_Task]) -> None:
        jobs = self._jobs(tasks)
        diverged: set[Path] = set()
        wanted = (task for task in tasks if task.folder not in diverged)
        where = "on the cluster" if self.cluster else f"{jobs} at a time"
        title = f"Training {len(tasks)} on {self.device}, {where}"
        with (
            progress(title, self._total_work(tasks)) as advance,
            closing(
                self._on_cluster(wanted, advance)
                if self.cluster
                else run_tasks(((t, self._assignment(t).run) for t in wanted), jobs, advance)
            ) as results,
        ):
            for task, member in results:
                run, name = Run(task.folder), task.folder.relative_to(ARTIFACTS)
                if isinstance(member, DivergedError):
                    if task.folder in diverged:
                        continue
                    diverged.add(task.folder)
                    message = f"{name} {task.member}: {member}"
                    write_atomically(run.folder / DIVERGED, message.encode())
                    if self.blend or len(diverged) == len(self.plans):
                        raise DivergedError(message)
                    note(f"{message} The sweep goes on without this run.")
                    continue
                run.save(task.member, member)
                line = f"{name} {task.member} saved after {member.seconds:.0f} s"
                if len(member.oof):
                    labels = self.competition.labels[task.split.held_out]
                    line += f": {Accuracy.of(member.oof.argmax(1) == labels).value:.3%} held out"
                note(line)
