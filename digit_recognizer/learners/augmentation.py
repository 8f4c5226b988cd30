"""Batched warps on the device. Cropping, resizing and augmenting cost one resampling in all.

A warp is a 2×3 matrix from output to input coordinates, both running from -1 to 1.
"""

import math
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional as F

from ..core.recipe import Augmentation

ELASTIC_KNOTS = 4


def affine(recipe: Augmentation, amounts: Tensor, aspect: float = 1.0) -> Tensor:
    """A warp for each column of `amounts`: turn, zoom, x, y and shear, as shares of the limits."""
    turn, zoom, dx, dy, shear = amounts
    angle, scale = turn * math.radians(recipe.rotate), 1 + recipe.zoom * zoom
    cos, sin, slant = angle.cos() * scale, angle.sin() * scale, shear * recipe.shear
    # Without the aspect (width / height), turning an oblong image would also stretch it.
    top = [cos, (slant * cos - sin) / aspect, 2 * recipe.shift * dx]
    bottom = [sin * aspect, cos + slant * sin, 2 * recipe.shift * dy]
    return torch.stack(top + bottom, 1).view(-1, 2, 3)


def tta_warps(recipe: Augmentation, height: int, width: int) -> Tensor:
    """The passes besides the plain one. They are fixed, so an image always gets one answer."""
    if recipe.tta in ("mirror", "none"):
        return torch.tensor([[[-1.0, 0, 0], [0, 1, 0]]])[: int(recipe.tta == "mirror")]
    if recipe.tta == "shifts":
        steps = [(x, y) for x in (-1, 0, 1) for y in (-1, 0, 1) if x or y]
        return torch.tensor([[[1, 0, 2 * x / width], [0, 1, 2 * y / height]] for x, y in steps])
    # Seven points round a circle: each amount averages to zero, and reaches half its limit.
    phase = torch.arange(7) * (2 * math.pi / 7)
    amounts = [phase.sin(), phase.cos(), (2 * phase).sin(), (2 * phase).cos(), (3 * phase).sin()]
    warps = affine(recipe, torch.stack(amounts) / 2, width / height)
    return _flipped(warps, recipe, torch.tensor([[1, 0, 1, 0, 1, 0, 1], [1, 1, 0, 0, 1, 1, 0]]))


def _flipped(warps: Tensor, recipe: Augmentation, chosen: Tensor) -> Tensor:
    """`chosen` has a row of 0 and 1 for each axis."""
    for axis, name in enumerate(("horizontal", "vertical")):
        if recipe.flip in (name, "both"):
            warps[:, :, axis] *= 1 - 2 * chosen[axis, :, None]
    return warps


@cache
def _pixel_centres(height: int, width: int, device: torch.device) -> Tensor:
    with torch.inference_mode(False):
        ys, xs = ((torch.arange(n) * 2 + 1) / n - 1 for n in (height, width))
        y, x = torch.meshgrid(ys, xs, indexing="ij")
        # Copied, and so complete before a member in another stream can read it.
        return torch.stack([x, y, torch.ones_like(x)]).flatten(1).to(device)


def resample(
    images: Tensor, warps: Tensor, size: tuple[int, ...], view: Tensor, bends: Tensor | None = None
) -> Tensor:
    """The central share `view` (x, y) of each warped image, at `size`."""
    centres = _pixel_centres(*size, images.device) * F.pad(view, (0, 1), value=1.0)[:, None]
    # One matrix product: F.affine_grid does the same several times slower on a CPU.
    grid = (warps.reshape(-1, 3) @ centres).view(-1, 2, *size)
    if bends is not None:
        grid = grid + F.interpolate(bends, size, mode="bilinear", align_corners=True)
    grid = grid.permute(0, 2, 3, 1).expand(images.shape[0], -1, -1, -1)
    return F.grid_sample(images, grid, align_corners=False)


def augment(
    foreground: Tensor,
    background: Tensor,
    recipe: Augmentation,
    size: tuple[int, ...],
    view: Tensor,
    aspect: float,
) -> Tensor:
    """A random variant of each image, with its background put back. Pixels run from 0 to 255.

    `aspect` is that of the images as they came: `foreground` may be shrunk more one way.
    """
    count, device = len(foreground), foreground.device
    changed = torch.ones(count, device=device)
    if recipe.originals:
        changed.bernoulli_(1 - recipe.originals)

    def random(rows: int) -> Tensor:
        """From -1 to 1, and 0 for the images that stay as they are."""
        return (torch.rand(rows, count, device=device) * 2 - 1) * changed

    is_warped = not recipe.augment  # a user's own has been applied in their place
    warps, bends = affine(recipe, random(5) * is_warped, aspect), None
    if recipe.elastic and is_warped:
        knots = torch.randn(count, 2, ELASTIC_KNOTS, ELASTIC_KNOTS, device=device)
        bends = 2 * recipe.elastic * knots * changed.view(-1, 1, 1, 1)
    if recipe.flip != "none":
        warps = _flipped(warps, recipe, random(2) > 0)
    images = resample(foreground, warps, size, view, bends) + background
    if recipe.gamma != 1:
        images = 255 * (images / 255).clamp(0, 1) ** (recipe.gamma ** random(1)).view(-1, 1, 1, 1)
    if recipe.jitter:
        images = jittered(images, 1 + recipe.jitter * random(3))
    if recipe.cutout:
        x, y, _ = _pixel_centres(*size, device)
        across, down = random(2)[:, :, None]
        is_cut = (x - across).abs().maximum((y - down).abs()) < recipe.cutout * changed[:, None]
        images = torch.where(is_cut.view(count, 1, *size), background, images)
    return images


def jittered(images: Tensor, factors: Tensor) -> Tensor:
    """With each image's brightness, contrast and saturation scaled by its three factors."""
    brightness, contrast, saturation = factors.view(3, -1, 1, 1, 1)
    luma = images.new_tensor([0.299, 0.587, 0.114]).view(3, 1, 1)

    def grey(of: Tensor) -> Tensor:
        return (of * luma).sum(1, True) if of.shape[1] == 3 else of.mean(1, True)

    images = (images * brightness).clamp(0, 255)
    images = grey(images).mean((2, 3), True).lerp(images, contrast).clamp(0, 255)
    return grey(images).lerp(images, saturation).clamp(0, 255)
