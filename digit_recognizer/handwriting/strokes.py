"""Measuring strokes, which are arrays that are true where there is ink."""

import numpy as np
from scipy import ndimage

Box = tuple[slice, slice]

CORNERS_TOO = np.ones((3, 3), bool)


def stroke_width(strokes: np.ndarray) -> float:
    """Twice the area over the outline, which is exact for a long stroke of even width."""
    edged = np.zeros(np.add(strokes.shape, 2), bool)
    edged[1:-1, 1:-1] = strokes
    pairs = [(edged[1:], edged[:-1]), (edged[:, 1:], edged[:, :-1])]
    pairs += [(edged[1:, 1:], edged[:-1, :-1]), (edged[1:, :-1], edged[:-1, 1:])]
    # Crofton's formula: from how often lines in four directions cross the outline.
    outline = np.pi / 8 * np.dot([np.count_nonzero(a != b) for a, b in pairs], [1, 1, 0.707, 0.707])
    return float(2 * np.count_nonzero(strokes) / max(outline, 1))


def has_too_much_line(strokes: np.ndarray) -> bool:
    """For one character: an 8 or a W is under five times as long as it is high, unlike a grid."""
    return line_length(strokes) > 5.5


def line_length(strokes: np.ndarray) -> float:
    """In lengths of the longer side."""
    box = box_of(strokes)
    return float(strokes.sum() / stroke_width(strokes[box]) / extent(box))


def box_of(strokes: np.ndarray) -> Box:
    return ndimage.find_objects(strokes.astype(np.uint8))[0]


def extent(box: Box) -> int:
    return max(side.stop - side.start for side in box)


def widened(box: Box, margin: int) -> Box:
    rows, columns = (slice(max(0, side.start - margin), side.stop + margin) for side in box)
    return rows, columns
