"""The one training loop."""

import math
from contextlib import closing
from typing import TYPE_CHECKING

import numpy as np
import torch

from ..core.errors import DivergedError
from ..core.history import Epoch, Score
from ..core.progress import Advance, unwatched
from ..core.turns import Turns
from ..stats import scores
from ..stats.decisions import likeliest_of
from . import Rows, Weights
from .classifier import Classifier
from .lesson import Lesson
from .sampling import Sampler
from .schedules import Schedule
from .stepping import Stepper

if TYPE_CHECKING:
    from .tuning import Tuned

AVERAGE_BN_ROWS = 4096


def validate(classifier: Classifier | Tuned, rows: Rows) -> Score:
    images, labels = rows
    probabilities = classifier.predict(images)
    correct = scores.accuracy(labels, likeliest_of(labels, probabilities))
    return Score(int(correct.sum()), -float(scores.log_loss(labels, probabilities).mean()))


def training(
    classifier: Classifier | Tuned,
    train: Rows,
    watch: Rows | None = None,
    on_batch: Advance = unwatched,
    lesson: Lesson | None = None,
) -> Turns[tuple[list[Epoch], int]]:
    """Trains in place, and returns the history and the number of the epoch that was kept."""
    with closing(Stepper(classifier, lesson or Lesson(classifier.recipe))) as stepper:
        return (yield from _epochs(stepper, train, watch, on_batch))


def _epochs(
    stepper: Stepper, train: Rows, watch: Rows | None, on_batch: Advance
) -> Turns[tuple[list[Epoch], int]]:
    """An epoch's checkpoint is its weights or, within the averaging window, their mean so far."""
    classifier, lesson = stepper.model, stepper.lesson
    recipe, device = classifier.recipe, classifier.device
    images, labels = classifier.on_device(train[0]), torch.from_numpy(train[1]).to(device)
    schedule, sampler = Schedule(recipe, len(labels)), Sampler(recipe, len(labels), device)
    typical_rows = torch.randperm(len(labels), device=device)
    typical_rows = typical_rows[: max(2, recipe.bn_rows or AVERAGE_BN_ROWS)]
    history: list[Epoch] = []
    mean: Weights = {}
    averaged, are_tags = 0, labels.ndim == 2
    best: tuple[Score, int, Weights] | None = None

    while (number := len(history) + 1) <= schedule.last_epoch:
        classifier.train()
        stepper.start_epoch()
        totals = torch.zeros(2, device=device)
        while left := number * schedule.steps - schedule.taken:
            batches = sampler.take(min(left, stepper.batches_at_once))
            rows, scheduled = batches.flatten(), [schedule.step() for _ in range(len(batches))]
            inputs = classifier.prepared(images, rows, lesson).unflatten(0, batches.shape)
            logits, losses = stepper.steps(inputs, labels[batches], scheduled)
            logits, targets = logits.flatten(0, 1), labels[rows]
            sampler.observe(rows, logits, targets)
            right = ((logits > 0) == targets).all(1) if are_tags else logits.argmax(1) == targets
            totals += torch.stack([losses.sum(), right.float().mean() * len(batches)])
            on_batch(len(rows))
            yield

        rate = schedule.share * stepper.optimizers[0].rate
        mean_loss, accuracy = (totals / schedule.steps).tolist()
        trained = classifier.weights()
        if not (math.isfinite(mean_loss) and all(np.isfinite(w).all() for w in trained.values())):
            rates = "lr or muon_lr" if recipe.optimizer == "muon" else "lr"
            raise DivergedError(f"The loss turned NaN in epoch {number}. --set a lower {rates}.")
        if schedule.last_epoch - number < recipe.averaged_epochs(schedule.epochs):
            averaged += 1
            mean = {name: _mean(mean.get(name, w), w, averaged) for name, w in trained.items()}
            classifier.load_weights(mean)
        # The mean of several networks' BatchNorm statistics does not describe their mean network.
        is_stale = (recipe.bn_rows or averaged) and (watch or number == schedule.last_epoch)
        if is_stale and isinstance(classifier, Classifier):
            classifier.measure_batch_norm(images[typical_rows])

        score: Score | None = None
        validation: tuple[float, ...] = ()
        if watch:
            score = validate(classifier, watch)
            validation = -score.negative_loss, score.correct / len(watch[1])
            if best is None or score > best[0]:
                best = score, number, classifier.weights()
            if 0 < recipe.patience <= number - best[1]:
                schedule.stop_early(number)
        history.append(Epoch(number, rate, mean_loss, accuracy, *validation))
        schedule.after_epoch(number, score)
        if averaged and number < schedule.last_epoch:
            classifier.load_weights(trained)

    if best is None or recipe.keep == "last":
        return history, len(history)
    classifier.load_weights(best[2])
    return history, best[1]


def _mean(so_far: np.ndarray, latest: np.ndarray, count: int) -> np.ndarray:
    """Counters and masks among a network's buffers have no mean."""
    return so_far + (latest - so_far) / count if latest.dtype.kind == "f" else latest
