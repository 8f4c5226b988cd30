"""Erasing the printed lines of ruled and squared paper, and the boxes of forms.

A rule is told from a stroke by where it ends, not by its colour or darkness: it runs on, nearly
straight, to the edge of the picture or of the sheet at both ends. So a pencilled 1 survives
beside a darker margin line.
"""

import numpy as np
from PIL import Image
from scipy import ndimage

from .filters import closed, contrast, highest_near, relative_ink
from .strokes import box_of, extent

# A line may drift by one pixel in this many (9°), which allows for perspective and curled paper.
_STEP = 6
# How fast a line may darken from step to step, as focus and light change across a photo.
_GROWTH = 1.06
_PAPER, _EDGE = 1, 2  # and 0 beyond the picture, once it is turned


def without_ruling(grey: np.ndarray) -> np.ndarray:
    """`grey` is dark ink on light paper, from 0 to 1."""
    thin, paper = relative_ink(grey, max(grey.shape) // 20)
    grain = np.median(thin[::4, ::4])
    thin = np.maximum(thin - grain, 0)
    if not thin.any():
        return grey
    # Padded, so that even a narrow strip of table along the border stays dark.
    reach = min(grey.shape) // 8 + 1
    surface = closed(np.pad(paper, reach, "edge"), 2 * reach + 1)
    sheet_edge = contrast(surface[reach:-reach, reach:-reach], 11) > 0.08
    # On the bright part only: a wooden table has a direction of its own.
    is_bright = paper >= 0.75 * np.quantile(paper[::4, ::4], 0.9)
    angle = _commonest_direction(is_bright & (thin > max(grain, 0.02)))

    ink = _turned(thin, angle)
    places = Image.fromarray(np.where(sheet_edge, _EDGE, _PAPER).astype(np.uint8))
    place = np.asarray(places.rotate(angle, expand=True))
    lines = np.maximum(_crossing_lines(ink, place), _crossing_lines(ink.T, place.T).T)
    if lines.max() < 0.005:
        return grey
    lines = _turned(lines, -angle)
    top, left = (np.subtract(lines.shape, grey.shape) // 2).tolist()
    lines = lines[top : top + grey.shape[0], left : left + grey.shape[1]]
    # A line's weakest stretch sets its level, so somewhat more than that is taken away.
    return grey + np.minimum(thin, 1.3 * highest_near(lines, 3)) * np.maximum(paper, 0.4)


def frame_of(strokes: np.ndarray) -> np.ndarray | None:
    """True on and beside the outline of `strokes`, if that is a thin rectangle or a row of them."""
    filled = ndimage.binary_fill_holes(strokes)
    depth = ndimage.distance_transform_edt(np.pad(filled, 1))[1:-1, 1:-1]
    outline = np.argwhere(depth == 1) @ [1, 1j]
    turned = outline[:, None] * np.exp(1j * np.radians(np.arange(90)))
    rectangle = ((np.ptp(turned.real, axis=0) + 1) * (np.ptp(turned.imag, axis=0) + 1)).min()
    pen = depth[filled & ~strokes].min(initial=np.inf)
    # An oval fills 79% of the least rectangle around it.
    if filled.sum() < 0.9 * rectangle or pen > 0.1 * extent(box_of(strokes)):
        return None
    # A wall between two boxes of a row has another box on each of its sides.
    holes, count = ndimage.label(filled & ~strokes)
    is_large = np.bincount(holes.ravel()) > filled.sum() / 25
    boxes = np.where(is_large[holes] & np.isin(holes, holes[depth <= pen + 2]), holes, 0)
    reach = 2 * int(pen) + 3
    lowest = -highest_near(-np.where(boxes, boxes, count), reach)
    is_wall = strokes & (lowest < highest_near(boxes, reach))
    return ndimage.binary_dilation(filled & (depth <= pen) | is_wall, iterations=3)


def _commonest_direction(marked: np.ndarray) -> float:
    """In degrees from the nearest axis: the direction along which most marks line up."""
    if not len(points := np.argwhere(marked)):
        return 0
    points = np.random.default_rng(0).choice(points, min(len(points), 1500), replace=False)
    degrees = np.arange(-45, 135)
    normals = np.stack([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))], 1)
    offsets = ((normals @ points.T + sum(marked.shape)) / 3).astype(int)
    # Differences between neighbouring offsets, so that the picture's own outline counts little.
    room = offsets.max() + 2
    counts = np.bincount((offsets + room * np.arange(180)[:, None]).ravel(), minlength=180 * room)
    sharpness = np.square(np.diff(counts.reshape(180, room))).sum(1)
    return float((45 - degrees[np.argmax(sharpness)]) % 90 - 45)


def _turned(values: np.ndarray, degrees: float) -> np.ndarray:
    picture = Image.fromarray(np.ascontiguousarray(values, np.float32))
    return np.asarray(picture.rotate(degrees, Image.Resampling.BILINEAR, expand=True))


def _crossing_lines(ink: np.ndarray, place: np.ndarray) -> np.ndarray:
    """At each pixel, the darkness that a line through it keeps up from the left to the right."""
    starts = np.arange(0, ink.shape[1], _STEP)
    steps = np.add.reduceat(ink, starts, 1).T / _STEP
    on_edge = np.logical_or.reduceat(place == _EDGE, starts, 1).T
    is_end = np.logical_or.reduceat(place != _PAPER, starts, 1).T
    is_end[[0, -1]] = True
    level = np.minimum(_kept_up(steps, is_end), _kept_up(steps[::-1], is_end[::-1])[::-1])
    # The edge of a shadow looks like the sheet's, and may lie across the character.
    level[on_edge] = 0
    return level.T.repeat(_STEP, 1)[:, : ink.shape[1]]


def _kept_up(steps: np.ndarray, is_end: np.ndarray) -> np.ndarray:
    levels, before = np.empty_like(steps), np.ones(steps.shape[1] + 2, steps.dtype)
    for i, ink in enumerate(steps):
        best = np.maximum(np.maximum(before[:-2], before[2:]), before[1:-1])
        levels[i] = np.minimum(ink, _GROWTH * best)
        before[1:-1] = np.where(is_end[i], 1, levels[i])
    return levels
