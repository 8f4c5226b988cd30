"""Networks built from a recipe's `layers`."""

import copy

from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from ..core.errors import UserError
from ..core.layers import parse_layers
from ..core.recipe import Network
from . import winograd


class LayeredNetwork(nn.Sequential):
    def forward(self, inputs: Tensor) -> Tensor:
        if winograd.suits(self, inputs):
            return winograd.forward(self, inputs)
        return super().forward(inputs)

    def for_inference(self) -> LayeredNetwork:
        """A faster copy: each BatchNorm that follows a convolution is folded into it."""
        folded: list[nn.Module] = []
        for layer in copy.deepcopy(self).eval():
            if isinstance(layer, nn.BatchNorm2d):
                pooled = isinstance(folded[-1], nn.MaxPool2d)
                conv = folded[-1 - pooled]
                # Scaling commutes with a max-pool in between only where no scale is negative.
                if isinstance(conv, nn.Conv2d) and not (pooled and (layer.weight < 0).any()):
                    folded[-1 - pooled] = fuse_conv_bn_eval(conv, layer)
                    continue
            folded.append(layer)
        return LayeredNetwork(*folded)


def initialise(network: nn.Module, method: str) -> None:
    """`torch` leaves the layers as they were built."""
    for layer in network.modules() if method != "torch" else ():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            (nn.init.kaiming_uniform_ if method == "he" else nn.init.xavier_uniform_)(layer.weight)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)


def build_network(recipe: Network, shape: tuple[int, ...], classes: int) -> LayeredNetwork:
    channels, *sides = shape
    modules: list[nn.Module] = []
    bias = not recipe.block.startswith("bn")  # a BatchNorm that comes first would cancel it

    def pool() -> None:
        # Images that are already down to one pixel pass, so that any recipe takes any size.
        if min(sides) > 1:
            modules.append(nn.MaxPool2d(2))
            sides[:] = [side // 2 for side in sides]

    def activation(norm: nn.Module) -> list[nn.Module]:
        steps = {"bn": norm, "relu": nn.ReLU(True), "silu": nn.SiLU(), "sigmoid": nn.Sigmoid()}
        return [steps[name] for name in recipe.block.split("-")]

    def flatten() -> int:
        modules.append(nn.Flatten())
        return channels * sides[0] * sides[1]

    for layer in parse_layers(recipe.layers):
        if layer.kind == "conv":
            stride = 2 if "s" in layer.flags else 1
            padding = 0 if "v" in layer.flags else (layer.kernel - 1) // 2
            sides[:] = [(side + 2 * padding - layer.kernel) // stride + 1 for side in sides]
            if min(sides) < 1:
                raise UserError(
                    f"layers={recipe.layers}: an image of {shape[1]}×{shape[2]} is used up before "
                    "the last convolution. Remove a pool or a `v`, or raise `size`."
                )
            conv = nn.Conv2d(channels, layer.width, layer.kernel, stride, padding, bias=bias)
            initialise(conv, recipe.init)
            if recipe.identity_init and modules and layer.width >= channels:
                nn.init.dirac_(conv.weight[:channels])
            modules.append(conv)
            if "p" in layer.flags:
                pool()  # before BatchNorm and ReLU, which then have a quarter of the work
            modules += activation(nn.BatchNorm2d(layer.width, momentum=recipe.bn_momentum))
            channels = layer.width
        elif layer.kind == "dense":
            dense = nn.Linear(flatten(), layer.width, bias=bias)
            initialise(dense, recipe.init)
            norm = nn.BatchNorm1d(layer.width, momentum=recipe.bn_momentum)
            modules += [dense, *activation(norm)]
            channels, sides[:] = layer.width, [1, 1]
        elif layer.kind == "avg":
            modules.append(nn.AdaptiveAvgPool2d(1))
            sides[:] = [1, 1]
        elif layer.kind == "pool":
            pool()
        else:
            modules.append(nn.Dropout(layer.rate))
    output = nn.Linear(flatten(), classes)
    initialise(output, recipe.init)
    return LayeredNetwork(*modules, output)
