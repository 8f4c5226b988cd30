"""A neural network by hand: forward, backward and the optimiser, in NumPy alone.

Each layer's `forward` keeps what its `backward` needs. `backward` takes the loss's gradient by the
layer's output and returns that by its input: the chain rule, one link at a time.
"""

from collections.abc import Sequence

import numpy as np
from numpy import ndarray as Array
from numpy.lib.stride_tricks import sliding_window_view


class Layer:
    parameters: Sequence[Array] = ()
    gradients: Sequence[Array] = ()

    def forward(self, inputs: Array) -> Array:
        raise NotImplementedError

    def backward(self, gradient: Array) -> Array:
        raise NotImplementedError

    def find_gradients(self, gradient: Array) -> None:
        """Sets `gradients`: the loss's gradient by each of `parameters`."""


class Dense(Layer):
    def __init__(self, weight: Array, bias: Array) -> None:
        self.parameters = self.weight, self.bias = weight, bias  # outputs × inputs, and outputs

    def forward(self, inputs: Array) -> Array:
        self.shape, self.inputs = inputs.shape, inputs.reshape(len(inputs), -1)
        return self.inputs @ self.weight.T + self.bias

    def backward(self, gradient: Array) -> Array:
        return (gradient @ self.weight).reshape(self.shape)

    def find_gradients(self, gradient: Array) -> None:
        self.gradients = gradient.T @ self.inputs, gradient.sum(0)


class Convolution(Layer):
    """Unpadded: a dense layer applied to every window.

    Indices: n image, c input channel, o output channel, y x place, i j place within the window.
    """

    def __init__(self, weight: Array, bias: Array) -> None:
        self.parameters = self.weight, self.bias = weight, bias

    def _windows(self, images: Array) -> Array:
        return sliding_window_view(images, self.weight.shape[2:], axis=(2, 3))

    def forward(self, inputs: Array) -> Array:
        self.windows = self._windows(inputs)
        outputs = np.einsum("ncyxij,ocij->noyx", self.windows, self.weight, optimize=True)
        return outputs + self.bias[:, None, None]

    def backward(self, gradient: Array) -> Array:
        # A pixel reached each output around it through the mirrored place in the kernel.
        border = self.weight.shape[-1] - 1
        padded = np.pad(gradient, [(0, 0), (0, 0), (border, border), (border, border)])
        mirrored = self.weight[:, :, ::-1, ::-1]
        return np.einsum("noyxij,ocij->ncyx", self._windows(padded), mirrored, optimize=True)

    def find_gradients(self, gradient: Array) -> None:
        by_weight = np.einsum("noyx,ncyxij->ocij", gradient, self.windows, optimize=True)
        self.gradients = by_weight, gradient.sum((0, 2, 3))


class ReLU(Layer):
    def forward(self, inputs: Array) -> Array:
        self.active = inputs > 0
        return inputs * self.active

    def backward(self, gradient: Array) -> Array:
        return gradient * self.active


class Sigmoid(Layer):
    def forward(self, inputs: Array) -> Array:
        self.outputs = 1 / (1 + np.exp(-inputs.clip(-30, 30)))  # clipped, or exp would overflow
        return self.outputs

    def backward(self, gradient: Array) -> Array:
        return gradient * self.outputs * (1 - self.outputs)


def cross_entropy(logits: Array, labels: Array, smoothing: float) -> tuple[float, Array]:
    """The mean loss, and its gradient by the logits."""
    count, classes = logits.shape
    powers = np.exp(logits - logits.max(1, keepdims=True))  # at most 1, so they cannot overflow
    probabilities = powers / powers.sum(1, keepdims=True)
    wanted = np.full_like(logits, smoothing / classes)
    wanted[np.arange(count), labels] += 1 - smoothing
    loss = -(wanted * np.log(probabilities.clip(1e-12))).sum() / count
    return float(loss), (probabilities - wanted) / count


class Network:
    def __init__(self, layers: Sequence[Layer]) -> None:
        self.layers = layers
        self.parameters = [parameter for layer in layers for parameter in layer.parameters]
        self.velocities = [np.zeros_like(parameter) for parameter in self.parameters]

    def forward(self, values: Array) -> Array:
        for layer in self.layers:
            values = layer.forward(values)
        return values

    def backward(self, gradient: Array) -> None:
        for layer in reversed(self.layers):
            layer.find_gradients(gradient)
            if layer is not self.layers[0]:  # nobody needs the gradient by the pixels
                gradient = layer.backward(gradient)

    def step(self, rate: float, momentum: float, decay: float) -> None:
        """Nesterov's SGD. It works in place, and uses the gradients up."""
        gradients = [gradient for layer in self.layers for gradient in layer.gradients]
        for parameter, velocity, change in zip(
            self.parameters, self.velocities, gradients, strict=True
        ):
            change += decay * parameter
            velocity *= momentum
            velocity += change
            change += momentum * velocity  # look ahead, to where the velocity leads
            change *= rate
            parameter -= change
