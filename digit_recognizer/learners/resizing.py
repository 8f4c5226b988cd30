"""Pictures as squares on a GPU: the host only decodes them, and the card resizes a whole batch."""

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
    scale, places = lengths[:, None, None] / side, torch.arange(longest, device=lengths.device)
    centres = (torch.arange(side, device=lengths.device)[:, None] + 0.5) * scale
    apart = (places + 0.5 - centres) / scale.clamp(min=1)
    weights = (
        apart.sinc() * (apart / 3).sinc() * (apart.abs() < 3) * (places < lengths[:, None, None])
    )
    return weights / weights.sum(2, keepdim=True)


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
        lengths = torch.from_numpy(sizes).to(device)
        pixels = padded.to(device, non_blocking=True).permute(0, 3, 1, 2)
    else:
        lengths = torch.tensor([images.shape[2:]], device=device)
        pixels = torch.from_numpy(images if images.shape[1] == 3 else images[:, :1]).to(device)
    pixels = pixels.to(torch.float32, memory_format=torch.contiguous_format)
    down, across = (_lanczos(lengths[:, i], pixels.shape[2 + i], side) for i in (0, 1))
    pixels = (
        (pixels.flatten(1, 2) @ across.mT).unflatten(1, pixels.shape[1:3]).round_().clamp_(0, 255)
    )
    return (down[:, None] @ pixels).round_().clamp_(0, 255).expand(-1, 3, -1, -1)
