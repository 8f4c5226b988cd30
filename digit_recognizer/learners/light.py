"""A trained network of a recipe's `layers`, run in NumPy.

For a few images this is faster than torch, and saves the seconds that importing it takes. The
tests hold it to what classifier.py and networks.py compute.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby

import numpy as np
from numpy import ndarray as Array
from numpy.lib.stride_tricks import sliding_window_view

from ..core.layers import Layer, parse_layers
from ..core.recipe import Recipe
from . import Weights

type Step = Callable[[Array], Array]  # of images × height × width × channels, or images × values
BATCH = 16  # its windows stay in the cache


def _sigmoid(values: Array) -> Array:
    return (1 + np.tanh(values / 2)) / 2


_ACTIVATIONS: dict[str, Step] = {
    "relu": partial(np.maximum, 0),
    "silu": lambda values: values * _sigmoid(values),
    "sigmoid": _sigmoid,
}


def _convolved(layer: Layer, matrix: Array, bias: Array | int, values: Array) -> Array:
    count, height, width, channels = values.shape
    edge, stride = 0 if "v" in layer.flags else (layer.kernel - 1) // 2, 1 + ("s" in layer.flags)
    padded = np.zeros((count, height + 2 * edge, width + 2 * edge, channels), np.float32)
    padded[:, edge : edge + height, edge : edge + width] = values
    windows = sliding_window_view(padded, (layer.kernel,) * 2, (1, 2))[:, ::stride, ::stride]
    rows = windows.transpose(0, 1, 2, 4, 5, 3).reshape(-1, len(matrix))
    return (rows @ matrix + bias).reshape(*windows.shape[:3], -1)


def _pooled(values: Array) -> Array:
    if min(values.shape[1:3]) == 1:
        return values
    values = np.maximum(values[:, :-1:2], values[:, 1::2])
    return np.maximum(values[:, :, :-1:2], values[:, :, 1::2])


def _dense(own: Weights, values: Array) -> Array:
    return np.moveaxis(values, -1, 1).reshape(len(values), -1) @ own["weight"].T + own.get(
        "bias", 0
    )


def _normalising(own: Weights) -> Step:
    scale = own["weight"] / np.sqrt(own["running_var"] + 1e-5)
    shift = own["bias"] - own["running_mean"] * scale
    return lambda values: values * scale + shift


def _steps(recipe: Recipe, weights: Weights) -> Iterator[Step]:
    places = sorted((int(n.split(".")[1]), n) for n in weights if n.startswith("network."))
    modules = (
        {name.split(".")[2]: weights[name] for _, name in names}
        for _, names in groupby(places, lambda place: place[0])
    )
    for layer in parse_layers(recipe.layers):
        if layer.kind == "conv":
            own = next(modules)
            matrix = own["weight"].transpose(2, 3, 1, 0).reshape(-1, layer.width)
            yield partial(_convolved, layer, matrix, own.get("bias", 0))
        elif layer.kind == "dense":
            yield partial(_dense, next(modules))
        elif layer.kind == "avg":
            yield lambda values: values.mean((1, 2), keepdims=True)
        if layer.kind == "pool" or "p" in layer.flags:
            yield _pooled
        for name in recipe.block.split("-") if layer.width else ():
            yield _normalising(next(modules)) if name == "bn" else _ACTIVATIONS[name]
    yield partial(_dense, next(modules))


def _resampling(have: int, want: int, view: float) -> Array:
    """want × have: it averages blocks of pixels, and interpolates in the central share `view`."""
    block = max(1, have // want)
    blocks = have // block
    places = ((((np.arange(want) * 2 + 1) / want - 1) * view + 1) * blocks - 1) / 2
    shares = (1 - abs(places[:, None] - np.arange(blocks))).clip(0).repeat(block, 1) / block
    return np.pad(shares, [(0, 0), (0, have % block)]).astype(np.float32)


class LightNetwork:
    def __init__(
        self, recipe: Recipe, shape: tuple[int, ...], weights: Weights, are_tags: bool
    ) -> None:
        self.recipe, self.weights, self.are_tags = recipe, weights, are_tags
        self.steps = list(_steps(recipe, weights))
        self.down, self.across = (
            _resampling(side, recipe.size or side, view)
            for side, view in zip(shape[1:], weights["view"][::-1], strict=True)
        )

    def _inputs(self, images: Array) -> Array:
        background, mean, deviation = (self.weights[n] for n in ("background", "mean", "deviation"))
        seen = self.down @ (images - background) @ self.across.T + background
        if (method := self.recipe.standardise) == "none":
            return seen / 255
        if method == "dataset":
            return (seen - mean) / deviation
        own = seen.std((1, 2, 3), keepdims=True).clip(1)
        own = own * deviation / 255 if method == "both" else own
        return (seen - seen.mean((1, 2, 3), keepdims=True)) / own

    def predict(self, images: Array) -> Array:
        found = []
        for start in range(0, len(images), BATCH):
            values = self._inputs(images[start : start + BATCH]).transpose(0, 2, 3, 1)
            for step in self.steps:
                values = step(values)
            found.append(values)
        logits = np.concatenate(found)
        powers = np.exp(logits - logits.max(1, keepdims=True))
        return _sigmoid(logits) if self.are_tags else powers / powers.sum(1, keepdims=True)
