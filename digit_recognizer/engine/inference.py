"""Probabilities from a finished run: for test rows, and for new images."""

import contextlib
import sys
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import batched
from threading import Event

import numpy as np
from threadpoolctl import threadpool_limits

from ..core.errors import UserError
from ..core.pictures import Images
from ..core.plan import MemberId
from ..core.progress import progress
from ..core.task import Task
from ..learners import Weights
from ..learners.learner import Learner, Model
from ..learners.light import LightNetwork
from ..learners.own_model import ModelSource, OwnModel
from ..stats.decisions import Rule, calibrated
from ..store.members import Sealed
from ..store.run import Run
from .device import choose_device
from .encoding import Encoder
from .workers import cores

_Source = tuple[Run, MemberId]
PROBED_ROWS = 64
LIGHT_PASSES = 5_000  # of an image through a member: NumPy is done before torch would be imported


def _has_seen(run: Run, member: MemberId, task: Task) -> bool:
    """Whether these are the test images that the member predicted when it was trained."""
    named = run.members[member].test_digest or run.inherited.get("test")
    return task.test_digest == (named or run.task.test_digest)


def weights_of(run: Run, member: MemberId) -> Weights:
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
                with learner.seeded():
                    again = learner.restore(weights).predict(probed)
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
    _learners: dict[Run, Learner] = field(default_factory=dict)
    _loaded: dict[_Source, Model] = field(default_factory=dict)
    _backbones: dict = field(default_factory=dict)
    _rules: dict[bool, Rule] = field(default_factory=dict)

    def __reduce__(self) -> tuple:
        return Predictor, (self.run, self.models, self.device, self.jobs)  # to be loaded anew

    @cached_property
    def shares(self) -> dict[_Source, float]:
        return self.run.averaged()

    def by_member(self, images: Images, *, tta: bool = False) -> np.ndarray:
        """Members × rows × classes, for uint8 images of the run's shape or photos like its own."""
        most = LIGHT_PASSES // (10 if "torch" in sys.modules else 1)
        is_light = not tta and 0 < len(images) * len(self.shares) <= most
        if is_light and isinstance(images, np.ndarray) and self._light:
            return np.stack([network.predict(images) for network in self._light])
        computed = self._compute(dict.fromkeys(self.shares), images, tta, is_kept=True)
        return np.stack([found for _, found in computed])

    def probabilities(self, images: Images, *, tta: bool = False) -> np.ndarray:
        """All members' average."""
        by_member = self.by_member(images, tta=tta)
        return _average(self.shares, dict(zip(self.shares, by_member, strict=True)))

    def calibrate(self, probabilities: np.ndarray, tta: bool = False) -> np.ndarray:
        """At the temperature that suits the run's held-out rows."""
        if tta not in self._rules:
            self._rules[tta] = calibrated(*self.run.held_out(tta=tta))
        return self._rules[tta](probabilities)

    @cached_property
    def _light(self) -> list[LightNetwork]:
        recipes = [run.plan.recipe for run, _ in self.shares]
        if self.device not in ("auto", "cpu") or any(r.model or r.backbone for r in recipes):
            return []
        shapes = {run: self.learner(run, "cpu").shape for run, _ in self.run.sources}
        return [
            LightNetwork(run.plan.recipe, shapes[run], weights_of(run, m), run.labels.ndim == 2)
            for run, m in self.shares
        ]

    def test_probabilities(
        self,
        task: Task | None = None,
        *,
        tta: bool = False,
        fold: int | None = None,
        shares: Mapping[_Source, float] | None = None,
    ) -> np.ndarray:
        """For the run's test rows, or another task's. What is computed is kept in the run."""
        task, shares = task or self.run.task, shares or self.run.averaged(fold)
        found = {source: self._kept(source, task, tta) for source in shares}
        lacking = {s: self._kept(s, task, False) for s, test in found.items() if test is None}
        for source, test in self._compute(lacking, task.test_source, tta):
            found[source] = test
            with contextlib.suppress(UserError):  # a read-only run still predicts
                self._file(source, task, tta).write({"test": test})
        return _average(shares, found)

    def stored(self, shares: Mapping[_Source, float], rows: np.ndarray) -> np.ndarray:
        """These members' average for some test rows; computed for training rows, if it has none."""
        if len((task := self.run.task).test_ids):
            return self.test_probabilities(shares=shares)[rows]
        computed = self._compute(dict.fromkeys(shares), task.train_source[rows], False)
        return _average(shares, dict(computed))

    def _file(self, source: _Source, task: Task, tta: bool) -> Sealed:
        images = "" if _has_seen(*source, task) else f".{task.test_digest}"
        return source[0].file(source[1], images + (".tta" if tta else ""))

    def _kept(self, source: _Source, task: Task, tta: bool) -> np.ndarray | None:
        if (not tta or source[0].plan.recipe.tta == "none") and _has_seen(*source, task):
            return source[0].members[source[1]].test
        found = self._file(source, task, tta).read()
        return found[0]["test"] if found else None

    def learner(self, run: Run, device: str) -> Learner:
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

    @cached_property
    def _device(self) -> str:
        return choose_device(self.device)

    def _compute(
        self,
        plain: Mapping[_Source, np.ndarray | None],
        images: Images,
        tta: bool,
        *,
        is_kept: bool = False,
    ) -> Iterator[tuple[_Source, np.ndarray]]:
        """For each member in `plain`, which has its probabilities without TTA where known."""
        if not plain:
            return
        learners, work = self._learners, 0
        runs = {run for run, _ in plain}
        learners.update({run: self.learner(run, self._device) for run in runs - set(learners)})
        backbones = self._backbones if is_kept else None
        inputs = {
            r: Encoder(learners[r], self.jobs, backbones).inputs(images, tta=tta) for r in runs
        }
        for (run, _), known in plain.items():
            work += len(images) * ((run.plan.recipe.tta_passes if tta else 1) - (known is not None))

        def predict(model: Model, source: _Source) -> np.ndarray:
            given, known = inputs[source[0]], plain[source]
            known = model.predict(given, on_batch=passed) if known is None else known
            return model.predict_with_tta(given, known, passed) if tta else known

        def passed(rows: int) -> None:
            if is_over.is_set():  # Ctrl-C must not wait for a whole member
                raise CancelledError
            advance(rows)

        # Threads, as torch and NumPy let go of the interpreter. Large batches fill a card alone.
        jobs = min(len(plain), self.jobs or cores()) if self._device == "cpu" else 1
        with contextlib.ExitStack() as stack:
            for run in runs:
                stack.enter_context(learners[run].seeded())
            stack.enter_context(threadpool_limits(1, "blas"))
            advance = stack.enter_context(progress(f"Predicting{' with TTA' * tta}", work))
            pool, is_over = stack.enter_context(ThreadPoolExecutor(jobs)), Event()
            stack.callback(is_over.set)
            for some in batched(plain, jobs, strict=False):
                models = [self._restored(source, is_kept=is_kept) for source in some]
                yield from zip(some, pool.map(predict, models, some), strict=True)

    def _restored(self, source: _Source, *, is_kept: bool) -> Model:
        found = self._loaded.get(source) or self._learners[source[0]].restore(weights_of(*source))
        return self._loaded.setdefault(source, found) if is_kept else found
