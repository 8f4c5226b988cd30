"""Pillow's resizing in torch: for a whole batch on a GPU, and inside an exported model."""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import torch
from torch import Tensor

from ..core.pictures import Images, Pictures

PICTURES_A_THREAD = 8


@cache
def _decoders() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(16)


def _decoded(pictures: Pictures) -> list[np.ndarray]:
    return list(map(np.asarray, pictures.opened()))


def _lanczos(lengths: Tensor, longest: int, side: int) -> Tensor:
    """For each length, the weights (side × longest) with which Pillow resizes it to `side`."""
    scale = lengths[:, None, None] / side
    places, centres = (torch.arange(n, device=lengths.device).to(scale) for n in (longest, side))
    apart = (places + 0.5 - (centres[:, None] + 0.5) * scale) / scale.clamp(min=1)
    is_reached = (apart.abs() < 3) & (places < lengths[:, None, None])
    # A tensor, as an export would round a plain number to 32 bits.
    angle = (apart * torch.tensor(math.pi, dtype=scale.dtype)).abs().clamp(min=1e-9)
    weights = angle.sin() / angle * (angle / 3).sin() / angle * is_reached
    return (weights / weights.sum(2, keepdim=True) * 2**22).round() / 2**22


def squares_on(device: torch.device, images: Images, side: int) -> Tensor:
    """What core.pictures.squares gives, as floats."""
    if isinstance(images, Pictures):
        starts = range(0, len(images), PICTURES_A_THREAD)
        pieces = _decoders().map(_decoded, (images[s : s + PICTURES_A_THREAD] for s in starts))
        decoded = [picture for piece in pieces for picture in piece]
        sizes = np.array([picture.shape[:2] for picture in decoded])
        shape = [len(decoded), *map(int, sizes.max(0)), 3]
        padded = torch.empty(shape, dtype=torch.uint8, pin_memory=device.type == "cuda")
        for place, picture in zip(padded.numpy(), decoded, strict=True):
            place[: picture.shape[0], : picture.shape[1]] = picture
        pixels = padded.to(device, non_blocking=True).permute(0, 3, 1, 2)
        return resized(pixels, side, torch.from_numpy(sizes).to(device))
    return resized(torch.from_numpy(images).to(device), side)


def resized(pixels: Tensor, side: int, sizes: Tensor | None = None) -> Tensor:
    """N×3×side×side. `sizes` has each picture's height and width, where they are padded."""
    pixels = pixels if pixels.shape[1] == 3 else pixels[:, :1]
    exact = torch.float32 if pixels.is_cuda else torch.float64  # which rounds just as Pillow does
    pixels = pixels.to(exact, memory_format=torch.contiguous_format)
    down, across = (
        _lanczos(pixels.new_ones(1) * n if sizes is None else sizes[:, axis].to(exact), n, side)
        for axis, n in enumerate(pixels.shape[2:])
    )
    pixels = (pixels @ across.mT[:, None] + 0.5).floor().clamp(0, 255)
    return (down[:, None] @ pixels + 0.5).floor().clamp(0, 255).float().expand(-1, 3, -1, -1)
