"""Filters of grey pictures."""

import numpy as np


def highest_near(values: np.ndarray, window: int) -> np.ndarray:
    """SciPy's maximum filter, several times faster: each pass doubles the window."""
    values = np.pad(values, window // 2, "edge")
    for _ in range(2):
        covered = 1
        while step := min(covered, (window | 1) - covered):
            values, covered = np.maximum(values[:-step], values[step:]), covered + step
        values = values.T
    return values


def closed(grey: np.ndarray, window: int) -> np.ndarray:
    """Without whatever is dark and narrower than `window`."""
    return -highest_near(-highest_near(grey, window), window)


def contrast(grey: np.ndarray, window: int) -> np.ndarray:
    return highest_near(grey, window) + highest_near(-grey, window)


def relative_ink(grey: np.ndarray, window: int) -> tuple[np.ndarray, np.ndarray]:
    """How much darker than the paper each pixel is, and the paper without marks narrower than
    `window`. Shadows and the edge of the sheet count as paper."""
    paper = closed(grey, window)
    # Light multiplies, so dividing evens out a shadow. Near black it would only magnify noise.
    return (paper - grey) / np.maximum(paper, 0.4), paper
