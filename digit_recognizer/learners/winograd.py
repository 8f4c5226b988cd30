"""A recipe's layers on a CPU, with about half the multiplications in their convolutions.

Winograd's method (Lavin and Gray, 2016) turns a convolution into one matrix product for each of a
few sample points. With the pixels outermost in memory (H×W×N×C), the change to those points and
back is a matrix product too, and nothing is copied. Results are torch's own to about five digits.
"""

from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .precision import has_fast_bfloat16

POINTS = 0, 1, -1, 2, -2, 0.5, -0.5, 0.25  # and infinity; more would cost too many digits
# Beyond these limits, torch's own way was measured to be as fast.
FEWEST_IMAGES, FEWEST_CONVOLUTIONS, LARGEST_SIDE, LARGEST_PATCH = 96, 3, 64, 32
# Against a multiplication in a large product: one in a change to points, one in torch's own
# convolution, and moving a number through memory.
CHANGE_COST, DIRECT_COST, MOVING_COST = 2.5, 1.25, 24


def _powers(points: int, terms: int) -> np.ndarray:
    """The matrix that evaluates a polynomial of so many terms at so many points."""
    return np.vstack([np.vander(POINTS[: points - 1], terms, True), np.eye(terms)[-1]])


@cache
def _transforms(side: int, kernel: int, stride: int, padding: int) -> tuple[Tensor, ...]:
    """Along one axis: from pixels to points, from a kernel to points, and from points to pixels."""
    outputs = (side + 2 * padding - kernel) // stride + 1
    longest_tile = len(POINTS) + 2 - kernel if stride == 1 else 1
    inwards, kernels, outwards = [], [], []
    for tile in np.array_split(np.arange(outputs), -(-outputs // longest_tile)):
        points = len(tile) + kernel - 1
        reached = np.eye(points, side, tile[0] * stride - padding)
        inwards.append(np.linalg.inv(_powers(points, points)).T @ reached)
        kernels.append(_powers(points, kernel))
        outwards.append(np.eye(outputs)[:, tile] @ _powers(points, len(tile)).T)
    matrices = np.vstack(inwards), np.vstack(kernels), np.hstack(outwards)
    with torch.inference_mode(False):
        return tuple(torch.tensor(matrix, dtype=torch.float32) for matrix in matrices)


def _along_both(maps: Tensor, down: Tensor, across: Tensor) -> Tensor:
    rows = (down @ maps.reshape(down.shape[1], -1)).view(len(down), across.shape[1], -1)
    return torch.bmm(across.expand(len(down), -1, -1), rows)


def _axes(layer: Any, maps: Tensor) -> list[tuple[Tensor, ...]]:
    sizes = maps.shape[:2], layer.kernel_size, layer.stride, layer.padding
    return list(map(_transforms, *sizes, strict=True))


def _gains(layer: Any, maps: Tensor) -> bool:
    """The change to points grows with the side of a map, and pays only among many channels."""
    if not 1 < layer.kernel_size[0] <= 5:
        return False
    (down, _, back_down), (across, _, back_across) = _axes(layer, maps)
    height, width, count, channels = maps.shape
    points, pixels = len(down) * len(across), len(back_down) * len(back_across)
    inwards = channels * (len(down) * height + points) * width
    outwards = layer.out_channels * (points + pixels) * len(back_down)
    products = points * channels * layer.out_channels
    kernels = products * (layer.weight[0, 0].numel() + MOVING_COST) / count
    copied = 2 * (height * width * channels + pixels * layer.out_channels)
    direct = DIRECT_COST * pixels * layer.weight.numel() + MOVING_COST * copied
    return products + kernels + CHANGE_COST * (inwards + outwards) < direct


def _by_points(layer: Any, maps: Tensor) -> Tensor:
    inwards, of_kernels, outwards = zip(*_axes(layer, maps), strict=True)
    count, channels = maps.shape[2:]
    points = _along_both(maps, *inwards).view(-1, count, channels)
    weights = layer.weight.permute(2, 3, 0, 1).flatten(2).flatten(0, 1)
    kernels = (torch.kron(*of_kernels) @ weights).view(len(points), -1, channels)
    return _along_both(points @ kernels.mT, *outwards).unflatten(2, (count, -1))


def _by_patches(layer: Any, maps: Tensor) -> Tensor:
    """For the images themselves, which have too few channels to gain by points."""
    side, stride, padding = layer.kernel_size[0], layer.stride[0], layer.padding[0]
    planes = F.pad(maps.permute(3, 0, 1, 2), (0, 0, *[padding] * 4)).contiguous()
    patches = planes.unfold(1, side, stride).unfold(2, side, stride).permute(1, 0, 4, 5, 2, 3)
    rows = patches.flatten(4).flatten(1, 3).mT
    found = torch.bmm(rows, layer.weight.flatten(1).T.expand(len(rows), -1, -1))
    return found.unflatten(1, patches.shape[4:])


def _convolved(layer: Any, maps: Tensor, *, is_first: bool) -> Tensor:
    if is_first and layer.weight[0].numel() <= LARGEST_PATCH:
        found = _by_patches(layer, maps)
    elif _gains(layer, maps):
        found = _by_points(layer, maps)
    else:
        images = maps.permute(2, 3, 0, 1).contiguous(memory_format=torch.channels_last)
        return layer(images).permute(2, 3, 0, 1).contiguous()
    return found if layer.bias is None else found.add_(layer.bias)


def suits(network: nn.Sequential, inputs: Tensor) -> bool:
    """CPUs with bfloat16 have wider kernels, and 16 bits would be too few for the points."""
    if not inputs.is_cpu or has_fast_bfloat16("cpu"):
        return False
    if sum(isinstance(layer, nn.Conv2d) for layer in network) < FEWEST_CONVOLUTIONS:
        return False
    is_full = inputs.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    return is_full and len(inputs) >= FEWEST_IMAGES and max(inputs.shape[2:]) <= LARGEST_SIDE


def forward(network: nn.Sequential, inputs: Tensor) -> Tensor:
    """As `network(inputs)`, for the layers that networks.py builds."""
    # Between layers it is seen as H×C×W×N, where BatchNorm finds the channels as usual.
    seen = inputs.permute(2, 1, 3, 0)
    for index, layer in enumerate(network):
        if seen.ndim == 2:
            seen = layer(seen)
            continue
        maps = seen.movedim(1, 3)
        if isinstance(layer, nn.Conv2d):
            seen = _convolved(layer, maps, is_first=not index).movedim(3, 1)
        elif isinstance(layer, nn.MaxPool2d):  # as one image with all images' channels
            pooled = layer(maps.flatten(2)[None].movedim(3, 1)).movedim(1, 3)
            seen = pooled.view(*pooled.shape[1:3], *maps.shape[2:]).movedim(3, 1)
        elif isinstance(layer, nn.AdaptiveAvgPool2d):
            seen = (maps.sum((0, 1), keepdim=True) / maps.shape[:2].numel()).movedim(3, 1)
        elif isinstance(layer, nn.Flatten):
            seen = layer(maps.permute(2, 3, 0, 1))
        else:
            seen = layer(seen)
    return seen
