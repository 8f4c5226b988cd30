"""One training. Its fields are all that it knows, so it can run in any process."""

import time
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.errors import DivergedError
from ..core.history import Member
from ..core.plan import Plan
from ..core.progress import Advance, unwatched
from ..core.recipe import Recipe
from ..core.split import TENTH, Split, deal
from ..core.task import Task, strata_of
from ..core.turns import Turns
from ..learners import Rows, Weights
from ..learners.learner import Learner
from .workers import run_jobs

Outcome = tuple[Member, Weights] | DivergedError

# Progress is counted in forward passes of one image; a training step costs about this many.
TRAINING_COST = 4


@dataclass(frozen=True)
class Share:
    """Which rows a job trains on, watches and predicts."""

    train: np.ndarray
    watch: np.ndarray
    held_out: np.ndarray

    @classmethod
    def of(cls, plan: Plan, fold: int, split: Split, labels: np.ndarray) -> Share:
        held_out, train = np.flatnonzero(split.folds == fold), np.flatnonzero(split.folds != fold)
        if plan.kind == "split":  # its accuracy is therefore reported as selected
            return cls(train, held_out, held_out)
        if plan.kind == "all-rows" or not plan.recipe.validates:
            return cls(train, train[:0], held_out)
        inner = deal(split.keys[train], strata_of(labels[train]), split.groups[train], TENTH)
        return cls(train[inner != 0], train[inner == 0], held_out)

    def work(self, recipe: Recipe, test_rows: int) -> tuple[int, int]:
        """How many images are trained on, and how many predicted."""
        rows, epochs = len(self.train), recipe.epochs_for(len(self.train))
        trained = epochs * recipe.steps_an_epoch(rows) * min(recipe.batch_size, rows)
        trained = rows if recipe.is_frozen else trained
        return trained, recipe.tta_passes * len(self.held_out) + test_rows

    def checks(self, recipe: Recipe) -> int:
        """Forward passes between epochs. One that measures BatchNorm costs about two."""
        times = recipe.epochs_for(len(self.train)) if len(self.watch) else 1
        return times * (len(self.watch) + 2 * min(recipe.bn_rows, len(self.train)))


@dataclass(frozen=True)
class Pace:
    """In seconds."""

    trained_image: float
    predicted_image: float
    timed: float


@dataclass(frozen=True)
class Job:
    """The held-out rows come without their labels, and the test rows without the answer key."""

    learner: Learner
    seed: int
    train: Rows
    watch: Rows | None
    held_out: Any
    test: Any
    trial_seconds: float = 3.0
    cost: int = 1  # what each pass of an image counts as progress

    @classmethod
    def of(cls, learner: Learner, seed: int, share: Share, rows: Rows, test: Any) -> Job:
        images, labels = rows
        train, watch = ((images[r], labels[r]) for r in (share.train, share.watch))
        held_out = images[share.held_out]
        return cls(learner, seed, train, watch if len(share.watch) else None, held_out, test)

    def run(self, advance: Advance) -> Turns[Outcome]:
        """Divergence is returned, so that it does not stop the other runs of a sweep."""

        def passed(images: int) -> None:
            advance(self.cost * images)

        with self.learner.seeded(self.seed):
            start = time.perf_counter()
            try:
                model, history, kept = yield from self.learner.fit(
                    self.train, self.watch, self.seed, lambda rows: passed(TRAINING_COST * rows)
                )
            except DivergedError as error:
                return error
            oof = model.predict(self.held_out, on_batch=passed)
            oof_tta = model.predict_with_tta(self.held_out, oof, passed)
            test = model.predict(self.test, on_batch=passed)
        cost = time.perf_counter() - start, self.learner.device
        return Member(history, kept, *cost, oof, oof_tta, test), model.weights()

    def time(self, advance: Advance) -> Turns[Pace]:
        """Trains for a few seconds, exactly as `run` would, and throws the result away."""
        if self.learner.recipe.is_frozen:  # it has no steps, and takes seconds
            start = time.perf_counter()
            yield from self.run(unwatched)
            seconds = time.perf_counter() - start
            return Pace(seconds / len(self.train[1]), 0, seconds)
        few = 16 if self.learner.recipe.backbone else 256
        counts, ticks = list[int](), [time.perf_counter()]
        with self.learner.seeded():
            with closing(self.learner.fit(self.train, None, self.seed, counts.append)) as turns:
                for _ in turns:
                    yield
                    ticks.append(time.perf_counter())
                    if len(ticks) > 6 and ticks[-1] - ticks[1] > self.trial_seconds:
                        break
            model, sample = self.learner.restore(), self.train[0][: 16 * few]
            # The first batches choose their kernels. On a GPU, the whole sample is only a few.
            model.predict(sample[:few] if self.learner.device == "cpu" else sample)
            before = time.perf_counter()
            model.predict(sample)
            end = time.perf_counter()
        early = min(len(counts) - 1, len(counts) // 4 + 1)
        trained = (ticks[-1] - ticks[early]) / sum(counts[early:])
        return Pace(trained, (end - before) / len(sample), end - ticks[1])


def run_on_a_node(
    learner: Learner, seed: int, share: Share, labels: np.ndarray, task: Task
) -> Outcome:
    """A cluster gets the data once, so each job's rows are cut out on its node."""
    # Ray's shared memory is read-only, which torch does not support.
    rows = task.train_images, labels
    job = Job.of(learner, seed, share, rows, task.test_images.copy())
    ((_, outcome),) = run_jobs([(0, job.run)], 1, unwatched, learner.device)
    return outcome
