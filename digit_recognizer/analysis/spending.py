"""Spending a budget: a first result, a screening, then ever better runs, blended as they come.

Each step is written down before it starts. Its run is an ordinary one, so an interrupted step
resumes, and a run that is there already costs nothing.
"""

import contextlib
import math
import threading
import time
from collections.abc import Callable
from dataclasses import asdict, replace

from ..core import ARTIFACTS
from ..core.budget import PLAIN, Budget, Candidates
from ..core.errors import DivergedError, UserError
from ..core.files import alone, read_json, write_json
from ..core.named_recipes import apart_from_adapt
from ..core.progress import duration, note, watched_by
from ..core.task import digest
from ..engine.estimating import Timer
from ..engine.inference import Predictor
from ..engine.trainer import Trainer
from ..store.run import Run
from ..store.workspace import folder_for, remember
from ..store.writing import copy_run, require_no_orphans
from .blending import blend_again
from .forecast import Spent, spent_on
from .screening import Race
from .steps import Step, Steps

FIRST_SHARE, FIRST_SECONDS = 0.08, 60  # for the first result, whichever is less
SCREENING_SHARE = 0.15
NOT_WORTH_IT = 0.015  # so small a rest is given back
BRIEF_UNDER = 600  # seconds: a smaller budget cannot spare a thorough timing


class _OutOfTime(Exception):
    pass


class Spender:
    def __init__(self, trainer: Trainer, budget: Budget, publish: Callable[[Run], object]) -> None:
        self.budget, self.publish = budget, publish
        (asked,), task = trainer.plans, trainer.task
        within = trainer.placer.split.digest, task.metric, asked.recipe.name, asked.seeds
        settings, adapts = apart_from_adapt(trainer.settings, task.is_drawn)
        identity = self.identity = digest(asked.identity(task.digests, *within), sorted(settings))
        self.name = trainer.name or f"budget-{identity[:6]}"
        self.path = ARTIFACTS / ".budget" / f"{identity}.json"
        self.race = Race(trainer, self.path.with_suffix(".npz"))
        timer = Timer(budget.seconds < BRIEF_UNDER, with_test_tta=True)
        candidates = Candidates(asked, settings, max(task.shape[1:]) if adapts else 0)
        self.steps = Steps(trainer, candidates, timer, lambda: self.left)
        self.pending: Step | None = None
        self.watching = threading.Lock()
        self.is_to_screen = not self.race.entered
        self.spent_before = self.publishing = self.saved_at = 0.0

    @property
    def spent(self) -> float:
        return self.spent_before + time.monotonic() - self.budget.started

    @property
    def left(self) -> float:
        """For training: one more blend and submission, and the caller's own work, come after."""
        reserve = 1.3 * self.publishing + self.budget.closing + 0.01 * self.budget.seconds
        return self.budget.seconds - self.spent - reserve

    def _save(self, still_to_come: float = 0) -> None:
        state = {"spent": self.spent + still_to_come, "done": list(map(asdict, self.steps.done))}
        write_json(self.path, state | {"pending": self.pending and asdict(self.pending)})
        self.saved_at = time.monotonic()

    def _reopen(self, steps: list[Step]) -> None:
        """Runs as far as they were finished: one may have been cut off since, or removed."""
        trainers = {step: self.steps.trainer(step) for step in steps}
        whole = {s: own for s, own in trainers.items() if not own.missing(own.checked_places())}
        self.steps.done = {step: own.train()[0] for step, own in whole.items()}

    def _resume(self) -> None:
        state, folder = read_json(self.path), folder_for(self.name)
        require_no_orphans(folder, ".")
        if (folder / "run.json").exists():
            blend = Run(folder)
            if blend.plan.added.digest != self.identity or not state.get("done"):
                raise UserError(f"{folder} already holds another run. Give another --run.")
            for part, name in zip(blend.parts, blend.record["parts"], strict=True):
                if not folder_for(name).exists():  # it was removed, and this is its last copy
                    copy_run(part, folder_for(name))
        self._reopen([Step(**step) for step in state.get("done", [])])
        if self.steps.done:  # or else the clock starts again
            self.spent_before = state["spent"]
            self.pending = state["pending"] and Step(**state["pending"])
            note(f"Going on: {duration(self.spent_before)} of the budget are spent already.")

    def _watch(self) -> None:
        with self.watching:  # heads report from several threads
            if time.monotonic() - self.saved_at > 5:
                self._save()
        if self.left < 0 and self.steps.done:
            raise _OutOfTime

    def _first(self) -> Step:
        steps, cheap = self.steps, self.steps.candidates.cheap
        least = Step(cheap, PLAIN, steps.dials(cheap, 0, 1)[0])
        if (lacking := steps.cost(least) - self.left) > 0:
            needed = math.ceil(1.2 * (self.budget.seconds + lacking))
            raise UserError(
                f"--budget {duration(self.budget.seconds)} is too short for even a first result "
                f"on this machine. Give at least {needed}s."
            )
        seconds = min(FIRST_SECONDS, FIRST_SHARE * self.budget.seconds)
        return steps.sized(least, seconds, 0, 1) or least

    def _screen(self) -> None:
        """Fold by fold, for as long as the one that would be taken is not also the leader."""
        steps, candidates = self.steps, self.steps.candidates
        rung, seconds = candidates.ladder[0], SCREENING_SHARE * self.budget.seconds
        if len(names := candidates.variants(rung)) < 2:
            return
        is_frozen = candidates.recipe(rung).is_frozen  # then its features are all the cost
        step = steps.fitting(rung) or next(iter(steps.done)) if is_frozen else None
        step = step or steps.to_screen_on(seconds)
        until = self.left - seconds
        if not step:
            return
        for fold in range(candidates.asked.folds):
            plans = {name: steps.trainer(replace(step, variant=name)).plans[0] for name in names}
            before = self.left
            self.race.run_fold(plans, fold)
            names, _, is_settled = self.race.standing()
            if is_frozen and not fold:
                steps.timer.forget(steps.recipe(step))
                until, before = self.left - seconds / 5, self.left
            if is_settled or self.left - (before - self.left) < until:
                return

    def _next(self) -> Step | None:
        if self.pending or not self.steps.done:
            return self.pending or self._first()
        if self.is_to_screen:
            self.is_to_screen = False
            try:
                self._screen()
            except UserError as error:
                note(f"Nothing is screened. {error}")
        self.steps.variant = (self.race.standing()[0] or [PLAIN])[0]
        return self.steps.next()

    def _take(self, step: Step) -> None:
        self.pending = step
        self._save()
        try:
            self.steps.finish(step, self.steps.trainer(step).train()[0])
        except DivergedError as error:
            if not self.steps.done:
                raise
            note(f"{error} It is passed over.")
            self.steps.failed.add(step.base)
            self._reopen(list(self.steps.done))
        self.steps.timer.forget(self.steps.recipe(step))
        self.pending = None
        self._save()

    def _blend(self) -> Run:
        began, trainer, runs = time.monotonic(), self.steps.whole, [*self.steps.done.values()]
        for run in runs:  # here, and not in the blend's copy of it, which is made anew each time
            if run.plan.recipe.tta != "none" and len(trainer.task.test_ids):
                predictor = Predictor(run, (), trainer.device, trainer.requested_jobs)
                predictor.test_probabilities(tta=True)
        blend = blend_again(runs, self.name, self.identity)
        self.steps.weights = dict(zip(blend.record["parts"], blend.shares[-1], strict=True))
        remember(blend, "the last budget's blend")
        self.publish(blend)
        self.publishing = time.monotonic() - began
        return blend

    def spend(self, margin: float | None) -> Spent:
        with alone(self.path.with_suffix(".lock"), "Another command is spending this budget."):
            self._resume()
            blend = self._blend() if self.steps.done else None
            with contextlib.suppress(_OutOfTime):
                while self.left > NOT_WORTH_IT * self.budget.seconds or not blend:
                    with watched_by(self._watch):
                        if not (step := self._next()):
                            break
                        self._take(step)
                    blend = self._blend()
            if self.pending:
                self._reopen(list(self.steps.done))
            seconds = self.spent_before
            if self.saved_at:  # a command that only reports again costs the budget nothing
                self._save(self.budget.closing)
                seconds = self.spent + self.budget.closing
        assert blend
        runs = [*self.steps.done.values()]
        return spent_on(blend, runs, self.race, self.budget.seconds, seconds, margin)
