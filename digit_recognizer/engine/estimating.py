"""How long a training will take, from a few timed steps."""

import math
import time
from dataclasses import dataclass, field, replace
from statistics import mean

from ..core import Result, is_fast_gpu
from ..core.errors import UserError
from ..core.progress import unwatched
from ..core.recipe import Recipe
from ..learners.pretrained import backbones_in
from .jobs import Pace
from .trainer import Missing, Trainer

WORKER_START = 5.0  # seconds until its first step, where that is not measured


@dataclass(frozen=True, repr=False)
class Estimate(Result):
    members: int
    jobs: int
    device: str
    seconds: float
    encoding: float  # of those, what a backbone takes to read the pictures


@dataclass(frozen=True)
class _Trial:
    paces: list[Pace]
    start_up: float
    encoding: float


@dataclass(frozen=True)
class Timer:
    """It times each recipe once, whatever its epochs."""

    is_brief: bool = False  # a second in this process, and not three in workers side by side
    with_test_tta: bool = False
    _trials: dict[Recipe, _Trial] = field(default_factory=dict)

    def _trial(self, trainer: Trainer, missing: Missing, jobs: int) -> _Trial:
        recipe, began = missing.place.plan.recipe, time.perf_counter()
        if (key := replace(recipe, epochs=1, min_steps=0)) not in self._trials:
            in_workers = jobs > 1 and not is_fast_gpu(trainer.device)
            at_once = 1 if self.is_brief and (in_workers or recipe.is_frozen) else jobs
            encoding = trainer.inputs(missing.place.plan, trial=True)[2]
            job = replace(trainer.job(missing, trial=True), trial_seconds=1 if self.is_brief else 3)
            timed = trainer.runner(recipe)([(0, job.time)] * at_once, at_once, unwatched)
            paces = [pace for _, pace in timed]
            start_up = time.perf_counter() - began - max(pace.timed for pace in paces)
            if self.is_brief and not recipe.backbone:  # this process has paid for its imports now
                start_up = 0.3 + WORKER_START * in_workers
            self._trials[key] = _Trial(paces, start_up, encoding)
        return self._trials[key]

    def forget(self, trained: Recipe) -> None:
        """Its features are now kept, so the recipes that share them have become cheaper."""
        own = set(backbones_in(trained.backbone)) if trained.backbone else set()
        for recipe in list(self._trials):
            if recipe.size == trained.size and own & set(backbones_in(recipe.backbone)):
                del self._trials[recipe]

    def estimate(self, trainer: Trainer) -> Estimate:
        if trainer.cluster:
            raise UserError("--estimate-only and --budget time this machine. Drop --cluster.")
        queue = trainer.missing(trainer.checked_places())
        jobs, costs, trials = trainer.jobs(queue), [], []
        for place in dict.fromkeys(missing.place for missing in queue):
            own = [missing for missing in queue if missing.place is place]
            side_by_side = trainer.jobs(own) if place.plan.recipe.is_frozen else jobs
            trials.append(trial := self._trial(trainer, own[0], side_by_side))
            for missing in own:
                recipe, test_rows = missing.recipe, len(trainer.task.test_ids)
                test_rows *= recipe.tta_passes if self.with_test_tta else 1
                trained, predicted = missing.share.work(recipe, test_rows)
                predicted += missing.share.checks(recipe)
                cost = mean(
                    trained * p.trained_image + predicted * p.predicted_image for p in trial.paces
                )
                costs.append(cost * jobs / side_by_side)
        # The first member of a process also pays for imports; later ones set up in no time.
        start_up, encoding = trials[0].start_up if trials else 0, sum(t.encoding for t in trials)
        seconds = start_up + encoding + math.ceil(len(costs) / jobs) * mean(costs or [0])
        return Estimate(len(queue), jobs, trainer.device, seconds, encoding)
