"""What a training leaves on record. Needs no torch."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Epoch:
    number: int
    rate: float  # at the epoch's last step
    loss: float  # on the augmented rows that were drawn
    accuracy: float
    validation_loss: float | None = None
    validation_accuracy: float | None = None


@dataclass(frozen=True)
class Member:
    """All that judging needs of one training. Its weights are kept apart."""

    history: list[Epoch]
    kept_epoch: int
    seconds: float
    device: str
    oof: np.ndarray  # probabilities for the held-out rows, in row order
    oof_tta: np.ndarray
    test: np.ndarray
    test_digest: str = ""  # of the images that `test` is for


@dataclass(frozen=True, order=True)
class Score:
    """Orders checkpoints. Annealed epochs often tie on accuracy, and then the loss decides."""

    correct: int
    negative_loss: float
