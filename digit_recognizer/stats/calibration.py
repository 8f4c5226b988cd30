"""Confidence that means what it says. Label smoothing leaves raw probabilities far too low."""

from dataclasses import dataclass

import numpy as np
import scipy


def _logits(probabilities: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(probabilities, 1e-30, dtype=np.float64))


def as_classes(labels: np.ndarray, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Tags become rows of two classes: one row for each tag of each image."""
    if labels.ndim == 1:
        return labels, probabilities
    pairs = np.stack([1 - probabilities, probabilities], -1)
    return labels.ravel().astype(int), pairs.reshape(-1, 2)


def with_temperature(
    probabilities: np.ndarray, temperature: float, are_tags: bool = False
) -> np.ndarray:
    if are_tags:
        odds = _logits(probabilities) - _logits(np.maximum(1 - probabilities, 1e-8))
        return scipy.special.expit(odds / temperature)
    return scipy.special.softmax(_logits(probabilities) / temperature, axis=-1)


def fit_temperature(labels: np.ndarray, probabilities: np.ndarray) -> float:
    """The temperature with the least log-loss on these held-out rows."""
    if not len(labels):
        return 1.0
    labels, probabilities = as_classes(labels, probabilities)
    logits = _logits(probabilities)
    logits -= logits.max(1, keepdims=True)
    # One imaginary uninformative row: without it, rows that are all correct ask for certainty.
    prior = 1 / (len(labels) + 1)
    target = (1 - prior) * logits[np.arange(len(labels)), labels].mean() + prior * logits.mean()

    def log_loss(log_sharpness: float) -> float:
        sharpness = np.exp(log_sharpness)
        return float(np.log(np.exp(logits * sharpness).sum(1)).mean() - target * sharpness)

    best = scipy.optimize.minimize_scalar(log_loss, bounds=(-4, 4), options={"xatol": 1e-3})
    return float(np.exp(-best.x))


def cross_calibrated(
    labels: np.ndarray, probabilities: np.ndarray, folds: np.ndarray
) -> np.ndarray:
    """Each fold's probabilities, at the temperature fitted on the other folds."""
    calibrated = np.empty(probabilities.shape)
    for fold in np.unique(folds):
        inside = folds == fold
        temperature = fit_temperature(labels[~inside], probabilities[~inside])
        calibrated[inside] = with_temperature(probabilities[inside], temperature, labels.ndim == 2)
    return calibrated


@dataclass(frozen=True)
class ConfidenceBand:
    low: float
    high: float
    rows: int
    correct: int
    mean_confidence: float


def reliability(labels: np.ndarray, probabilities: np.ndarray) -> list[ConfidenceBand]:
    """Accuracy by confidence, in bands that narrow towards 1, where nearly all rows are."""
    labels, probabilities = as_classes(labels, probabilities)
    edges = np.array([0, 0.5, 0.7, 0.9, 0.99, 0.999, 1])
    confidence, correct = probabilities.max(1), probabilities.argmax(1) == labels
    band_of = np.digitize(confidence, edges[1:-1])
    return [
        ConfidenceBand(
            float(edges[band]),
            float(edges[band + 1]),
            int((band_of == band).sum()),
            int(correct[band_of == band].sum()),
            float(confidence[band_of == band].mean()),
        )
        for band in np.unique(band_of)
    ]
