"""Fits the NumPy network into the shared loop.

The torch layers only hold the weights, so that schedules, averaging and saving are the usual ones.
NumPy reads and updates that same memory.
"""

import numpy as np
import torch
from torch import Tensor, nn

from . import numpy_network as by_hand

_COUNTERPARTS: dict[type, type[by_hand.Layer]] = {
    nn.Linear: by_hand.Dense,
    nn.Conv2d: by_hand.Convolution,
    nn.ReLU: by_hand.ReLU,
    nn.Sigmoid: by_hand.Sigmoid,
}
# The loop names a diverged training itself.
_quietly = np.errstate(over="ignore", invalid="ignore")


class NumpyEngine(nn.Sequential):
    def __init__(self, *holders: nn.Module) -> None:
        super().__init__(*holders)
        layers = [
            _COUNTERPARTS[type(holder)](*(p.detach().numpy() for p in holder.parameters()))
            for holder in holders
            if not isinstance(holder, nn.Flatten)
        ]
        self.by_hand = by_hand.Network(layers)

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.from_numpy(self.by_hand.forward(inputs.numpy()))

    @_quietly
    def backpropagate(
        self, inputs: Tensor, labels: Tensor, smoothing: float
    ) -> tuple[Tensor, Tensor]:
        logits = self(inputs)
        loss, gradient = by_hand.cross_entropy(logits.numpy(), labels.numpy(), smoothing)
        self.by_hand.backward(gradient)
        return logits, torch.tensor(loss)

    @_quietly
    def step(self, rate: float, momentum: float, decay: float) -> None:
        self.by_hand.step(rate, momentum, decay)
