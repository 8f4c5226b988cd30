"""The one training loop."""

import math
from collections.abc import Callable
from itertools import islice

import numpy as np
import torch
from torch.nn import functional as F

from ..errors import DivergedError
from .classifier import Classifier
from .history import Epoch, Score
from .optimizers import build_optimizers, cool_down, one_cycle
from .sampling import Sampler

Rows = tuple[np.ndarray, np.ndarray]  # images and labels


def validate(classifier: Classifier, rows: Rows) -> Score:
    images, labels = rows
    probabilities = classifier.predict(images)
    likelihoods = probabilities[np.arange(len(labels)), labels]
    correct = int((probabilities.argmax(1) == labels).sum())
    return Score(correct, float(np.log(np.maximum(likelihoods, 1e-30)).mean()))


def fit(
    classifier: Classifier,
    train: Rows,
    watch: Rows | None = None,
    on_batch: Callable[[int], None] = lambda images: None,
) -> tuple[list[Epoch], int]:
    """Trains in place, and returns the history and the number of the epoch that was kept.

    That is the best epoch on `watch`, or without it the last.
    """
    recipe, device = classifier.recipe, classifier.mean.device
    images, labels = (torch.from_numpy(array).to(device) for array in train)
    steps, last_epoch = recipe.steps_an_epoch(len(labels)), recipe.epochs_for(len(labels))
    optimizers = build_optimizers(classifier.network, recipe)
    schedules = [one_cycle(optimizer, recipe, steps * last_epoch) for optimizer in optimizers]
    sampler = Sampler(recipe, len(labels), device)
    batches = sampler.batches()
    typical_rows = torch.randperm(len(labels), device=device)[: max(2, recipe.bn_rows)]
    history: list[Epoch] = []
    best: tuple[Score, int, dict[str, np.ndarray]] | None = None

    while (number := len(history) + 1) <= last_epoch:
        classifier.train()
        totals = torch.zeros(2, device=device)
        for rows in islice(batches, steps):
            logits, targets = classifier(images[rows]), labels[rows]
            loss = F.cross_entropy(logits, targets, label_smoothing=recipe.label_smoothing)
            loss.backward()
            rate = optimizers[0].param_groups[0]["lr"]
            for optimizer, schedule in zip(optimizers, schedules, strict=True):
                optimizer.step()
                optimizer.zero_grad()
                schedule.step()
            with torch.no_grad():
                sampler.observe(rows, logits, targets)
                totals += torch.stack([loss, (logits.argmax(1) == targets).float().mean()])
            on_batch(len(rows))

        if recipe.bn_rows and (watch or number == last_epoch):
            classifier.measure_batch_norm(images[typical_rows])
        mean_loss, accuracy = (totals / steps).tolist()
        weights = classifier.weights()
        if not (math.isfinite(mean_loss) and all(np.isfinite(w).all() for w in weights.values())):
            rates = "lr or muon_lr" if recipe.optimizer == "muon" else "lr"
            raise DivergedError(f"The loss turned NaN in epoch {number}. --set a lower {rates}.")
        if watch is None:
            history.append(Epoch(number, rate, mean_loss, accuracy))
            continue

        score = validate(classifier, watch)
        validation = -score.negative_loss, score.correct / len(watch[1])
        history.append(Epoch(number, rate, mean_loss, accuracy, *validation))
        if best is None or score > best[0]:
            best = score, number, weights
        # Most of OneCycle's gain comes from the annealing, so patience only brings it forward.
        cooling = math.ceil(recipe.epochs_for(len(labels)) / 10)
        if 0 < recipe.patience <= number - best[1] and number + cooling < last_epoch:
            last_epoch = number + cooling
            schedules = [cool_down(optimizer, steps * cooling) for optimizer in optimizers]

    if best is None:
        return history, len(history)
    classifier.load_weights(best[2])
    return history, best[1]
