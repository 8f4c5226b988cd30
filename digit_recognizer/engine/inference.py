"""Probabilities from a finished run: for test rows, and for new images."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..core import is_fast_gpu
from ..core.errors import UserError
from ..core.pictures import Images
from ..core.plan import MemberId
from ..core.progress import Advance, progress, unwatched
from ..core.task import Task
from ..learners import Weights
from ..learners.learner import Learner
from ..learners.own_model import ModelSource, OwnModel
from ..store.members import Sealed
from ..store.run import Run
from .device import choose_device
from .encoding import Encoder
from .workers import choose_jobs, run_heads, run_tasks

_Source = tuple[Run, MemberId]
PROBED_ROWS = 64


def _predict(
    learner: Learner,
    weights: Weights,
    images: Any,
    tta: bool,
    plain: np.ndarray | None,
    advance: Advance,
) -> np.ndarray:
    with learner.seeded():
        model = learner.restore(weights)
        plain = model.predict(images, on_batch=advance) if plain is None else plain
        return model.predict_with_tta(images, plain, advance) if tta else plain


def _has_seen(run: Run, member: MemberId, task: Task) -> bool:
    """Whether these are the test images that the member predicted when it was trained."""
    named = run.members[member].test_digest or run.inherited.get("test")
    return task.test_digest == (named or run.task.test_digest)


def _weights(run: Run, member: MemberId) -> Weights:
    if not (weights := run.weights(member)):
        raise run.unfinished([member])
    return weights


def _average(shares: Mapping[_Source, float], by_member: Mapping) -> np.ndarray:
    return np.sum([float(share) * by_member[member] for member, share in shares.items()], 0)


def repeats_the_run(run: Run, learner: Learner) -> bool:
    """Whether a user's network, given a member's weights, makes that member's predictions."""
    for member in run.plan.members:
        if (trained := run.file(member).read_member()) and (weights := run.weights(member)):
            images, stored = run.task.train_source[run.folds == member.fold], trained.oof
            if not len(images):
                images, stored = run.task.test_source, trained.test
            try:
                probed = Encoder(learner).inputs(images[:PROBED_ROWS])
                again = _predict(learner, weights, probed, False, None, unwatched)
                gap = np.abs(again - stored[:PROBED_ROWS]).max()
            except RuntimeError, ValueError:  # the weights do not fit it, or there are no rows
                return False
            return gap < (1e-4 if learner.device == trained.device == "cpu" else 1e-2)  # TF32
    return False


@dataclass(frozen=True)
class Predictor:
    run: Run
    models: Sequence[ModelSource] = ()  # the run's own networks, which its folder does not hold
    device: str = "auto"
    jobs: int | None = None

    def probabilities(self, images: Images, *, tta: bool = False) -> np.ndarray:
        """All members' average for uint8 images of the run's shape, or for photos like its own."""
        shares = self.run.averaged()
        return _average(shares, dict(self._compute(dict.fromkeys(shares), images, tta)))

    def test_probabilities(
        self, task: Task | None = None, *, tta: bool = False, fold: int | None = None
    ) -> np.ndarray:
        """For the run's test rows, or another task's. What is computed is kept in the run."""
        task, shares = task or self.run.task, self.run.averaged(fold)
        found = {source: self._kept(source, task, tta) for source in shares}
        lacking = {s: self._kept(s, task, False) for s, test in found.items() if test is None}
        for source, test in self._compute(lacking, task.test_source, tta):
            found[source] = test
            with contextlib.suppress(UserError):  # a read-only run still predicts
                self._file(source, task, tta).write({"test": test})
        return _average(shares, found)

    def _file(self, source: _Source, task: Task, tta: bool) -> Sealed:
        images = "" if _has_seen(*source, task) else f".{task.test_digest}"
        return source[0].file(source[1], images + (".tta" if tta else ""))

    def _kept(self, source: _Source, task: Task, tta: bool) -> np.ndarray | None:
        if (not tta or source[0].plan.recipe.tta == "none") and _has_seen(*source, task):
            return source[0].members[source[1]].test
        found = self._file(source, task, tta).read()
        return found[0]["test"] if found else None

    def _learner(self, run: Run, device: str) -> Learner:
        recipe = run.plan.recipe
        if run.plan.added.is_import:
            raise UserError(
                f"{self.run.folder} has imported predictions, and no model to predict these images "
                "with. For a submission, import them again with the test rows' probabilities."
            )
        learner = partial(Learner.on, self.run.task, recipe, device=device)
        if not recipe.model:
            return learner()
        given = list(map(OwnModel.find, self.models or self.run.models))
        for model in given:
            if model.identity.split("@")[-1] == recipe.model.split("@")[-1]:
                return learner(model)
        for model in given:
            is_untried = run.plan.kind == "all-rows" and model.earlier_identity == recipe.model
            if is_untried or repeats_the_run(run, learner(model)):
                return learner(model)
        cause = "its source has changed since" if given else "a run does not store code"
        raise UserError(
            f"{self.run.folder} was trained with the model {recipe.model}, and {cause}. "
            "New predictions need that same network again, as --model (or model=)."
        )

    def _compute(
        self, plain: Mapping[_Source, np.ndarray | None], images: Images, tta: bool
    ) -> Iterator[tuple[_Source, np.ndarray]]:
        """For each member in `plain`, which has its probabilities without TTA where known."""
        if not plain:
            return
        device, work = choose_device(self.device), 0
        learners = {run: self._learner(run, device) for run in {run for run, _ in plain}}
        inputs = {r: Encoder(own, self.jobs).inputs(images, tta=tta) for r, own in learners.items()}
        for (run, _), known in plain.items():
            work += len(images) * ((run.plan.recipe.tta_passes if tta else 1) - (known is not None))
        tasks = (
            ((run, m), partial(_predict, learners[run], _weights(run, m), inputs[run], tta, known))
            for (run, m), known in plain.items()
        )
        jobs = choose_jobs(self.jobs, device, [*learners.values()], len(plain), work, len(images))
        if is_fast_gpu(device) and not all(run.plan.recipe.is_frozen for run in learners):
            jobs = 1  # large batches fill a card by themselves
        with progress(f"Predicting{' with TTA' * tta}", work) as advance:
            if all(run.plan.recipe.is_frozen for run in learners):
                yield from run_heads(tasks, jobs, advance, len(images))
            else:
                yield from run_tasks(tasks, jobs, advance)
