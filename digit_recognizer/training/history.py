"""What a training leaves on record. Needs no torch."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Epoch:
    number: int
    rate: float  # at the epoch's last step
    loss: float  # on the augmented rows that were drawn
    accuracy: float
    validation_loss: float | None = None
    validation_accuracy: float | None = None


@dataclass(frozen=True, order=True)
class Score:
    """Orders checkpoints. Annealed epochs often tie on accuracy, and then the loss decides."""

    correct: int
    negative_loss: float
