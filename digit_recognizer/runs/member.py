"""The work of one member. Its arguments are all that it knows, so it can run in any process."""

import contextlib
import statistics
import time
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from ..datasets.competition import Competition
from ..errors import DivergedError
from ..training.own_model import OwnModel
from ..training.recipe import Recipe
from .folds import SPLIT_FOLDS, assign_folds
from .member_file import Arrays, Member
from .plan import MemberId, Plan
from .workers import Advance

if TYPE_CHECKING:
    from ..training.classifier import Classifier


# Progress is counted in forward passes of one image; a training step costs about this many.
TRAINING_COST = 4


@dataclass(frozen=True)
class Split:
    """Which rows a member trains on, watches and predicts."""

    train: np.ndarray
    watch: np.ndarray
    held_out: np.ndarray

    @classmethod
    def of(cls, plan: Plan, fold: int, competition: Competition, folds: np.ndarray) -> "Split":
        held_out, train = np.flatnonzero(folds == fold), np.flatnonzero(folds != fold)
        if plan.kind == "split":  # its accuracy is therefore reported as selected
            return cls(train, held_out, held_out)
        if plan.kind == "all-rows" or not plan.recipe.validates:
            return cls(train, train[:0], held_out)
        inner = assign_folds(competition.train_keys[train], competition.labels[train], SPLIT_FOLDS)
        return cls(train[inner != 0], train[inner == 0], held_out)

    def work(self, recipe: Recipe, test_rows: int) -> tuple[int, int]:
        """How many images are trained on, and how many predicted."""
        rows, epochs = len(self.train), recipe.epochs_for(len(self.train))
        trained = epochs * recipe.steps_an_epoch(rows) * min(recipe.batch_size, rows)
        return trained, recipe.tta_passes * len(self.held_out) + test_rows

    def checks(self, recipe: Recipe) -> int:
        """Forward passes between epochs. One that measures BatchNorm costs about two."""
        times = recipe.epochs_for(len(self.train)) if len(self.watch) else 1
        return times * (len(self.watch) + 2 * min(recipe.bn_rows, len(self.train)))


@dataclass(frozen=True)
class Assignment:
    """The held-out rows come without their labels, and the test rows without the answer key."""

    recipe: Recipe
    model: OwnModel | None
    classes: int
    seed: int
    device: str
    train: tuple[np.ndarray, np.ndarray]
    watch: tuple[np.ndarray, np.ndarray] | None
    held_out: np.ndarray
    test: np.ndarray

    @classmethod
    def of(
        cls,
        plan: Plan,
        member: MemberId,
        split: Split,
        competition: Competition,
        model: OwnModel | None,
        device: str,
    ) -> "Assignment":
        images, labels = competition.train_images, competition.labels
        return cls(
            plan.recipe,
            model,
            len(competition.classes),
            plan.seed_of(member),
            "cpu" if plan.recipe.engine == "numpy" else device,
            train=(images[split.train], labels[split.train]),
            watch=(images[split.watch], labels[split.watch]) if len(split.watch) else None,
            held_out=images[split.held_out],
            test=competition.test_images,
        )

    def _untrained(self) -> "Classifier":
        from ..training.classifier import Classifier

        images = self.train[0]
        classifier = Classifier(self.recipe, images.shape[1:], self.classes, self.model)
        classifier.adapt_to(images)
        return classifier.on(self.device)

    def run(self, advance: Advance) -> Member | DivergedError:
        """Divergence is returned, so that it does not stop the other runs of a sweep."""
        try:
            return self._train(advance)
        except DivergedError as error:
            return error

    def _train(self, advance: Advance) -> Member:
        from ..training.isolation import isolated
        from ..training.loop import fit

        with isolated(self.seed, self.device):
            start = time.perf_counter()
            classifier = self._untrained()
            history, kept = fit(
                classifier, self.train, self.watch, lambda images: advance(TRAINING_COST * images)
            )
            oof = classifier.predict(self.held_out, on_batch=advance)
            oof_tta = classifier.predict_with_tta(self.held_out, oof, advance)
            test = classifier.predict(self.test, on_batch=advance)
            seconds = time.perf_counter() - start
            return Member(
                classifier.weights(), history, kept, seconds, self.device, oof, oof_tta, test
            )

    def time(self, advance: Advance, seconds: float = 3.0) -> "Pace":
        """Trains for a few seconds, exactly as `run` would, and throws the result away."""
        from ..training.isolation import isolated
        from ..training.loop import fit

        ticks: list[float] = []

        def tick(images: int) -> None:
            ticks.append(time.perf_counter())
            if len(ticks) > 5 and ticks[-1] - ticks[0] > seconds:
                raise TimeoutError

        with isolated(self.seed, self.device):
            start = time.perf_counter()
            classifier = self._untrained()
            with contextlib.suppress(TimeoutError):
                fit(classifier, self.train, None, tick)
            sample = self.train[0][:4096]
            classifier.predict(sample[:256])  # the first batches choose their kernels
            before = time.perf_counter()
            classifier.predict(sample)
            end = time.perf_counter()
        steps = np.diff(ticks)[len(ticks) // 4 :].tolist() or [ticks[0] - start]
        batch = min(self.recipe.batch_size, len(self.train[1]))
        return Pace(
            setup=ticks[0] - start,
            trained_image=statistics.mean(steps) / batch,
            predicted_image=(end - before) / len(sample),
            spent=end - start,
        )


def train_on_a_node(
    plan: Plan,
    member: MemberId,
    model: OwnModel | None,
    device: str,
    data: tuple[Competition, np.ndarray],
) -> Member | DivergedError:
    """A cluster gets the data and folds once, so each member's share is cut out on its node."""
    competition, folds = data
    split = Split.of(plan, member.fold, competition, folds)
    assignment = Assignment.of(plan, member, split, competition, model, device)
    # Ray's shared memory is read-only, which torch does not support.
    return replace(assignment, test=assignment.test.copy()).run(lambda amount: None)


@dataclass(frozen=True)
class Pace:
    """In seconds."""

    setup: float
    trained_image: float
    predicted_image: float
    spent: float


@dataclass(frozen=True)
class Prediction:
    """New images for a trained member."""

    recipe: Recipe
    model: OwnModel | None
    classes: int
    weights: Arrays
    device: str
    images: np.ndarray
    tta: bool
    plain: np.ndarray | None  # its probabilities without TTA, if they are known already

    def run(self, advance: Advance) -> np.ndarray:
        from ..training.classifier import Classifier
        from ..training.isolation import isolated

        with isolated(0, self.device):
            classifier = Classifier(self.recipe, self.images.shape[1:], self.classes, self.model)
            classifier.load_weights(self.weights)
            classifier.on(self.device)
            plain = self.plain
            if plain is None:
                plain = classifier.predict(self.images, on_batch=advance)
            return classifier.predict_with_tta(self.images, plain, advance) if self.tta else plain
