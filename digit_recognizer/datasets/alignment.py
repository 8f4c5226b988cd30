"""How alike two images are once one is moved, turned and stretched onto the other.

A pose is a 2×3 matrix from the square [-1, 1]² to an image's pixels. A view gives each image a
pose, and features that a shift or a light warp hardly changes.
"""

import numpy as np
import scipy

Pair = tuple[np.ndarray, np.ndarray]

LONGEST_SIDE = 28
GRID = 16


def _points(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.stack([x, y, np.ones_like(x)]).reshape(3, -1).astype(np.float32)


_SQUARE = _points(*np.meshgrid(*[np.linspace(-1, 1, GRID)] * 2))
_ANGLES, _RADII = np.meshgrid(np.arange(24) * (np.pi / 12), np.linspace(0.15, 1, 6))
_RINGS = _points(_RADII * np.cos(_ANGLES), _RADII * np.sin(_ANGLES))
_WAVES = np.exp(-1j * np.outer(_ANGLES[0], np.arange(7))).astype(np.complex64)


def smoothed(images: np.ndarray) -> np.ndarray:
    """Grey, small and blurred by a pixel, which hides noise and the traces of resampling."""

    def blur(length: int) -> np.ndarray:
        side = min(max(length, 2), LONGEST_SIDE)
        gaps = (np.arange(length) + 0.5) * side / length - 0.5 - np.arange(side)[:, None]
        weights = np.exp(-0.5 * np.square(gaps / max(0.7, 1.1 * side / LONGEST_SIDE))).round(6)
        return (weights / weights.sum(1, keepdims=True)).astype(np.float32)

    down, across = map(blur, images.shape[2:])
    grey = down @ images.mean(1, dtype=np.float32) @ across.T.copy()
    grey *= 255 / np.maximum(grey.max((1, 2), keepdims=True), 1e-3)
    return grey.round().astype(np.uint8)


def facing(smooth: np.ndarray) -> np.ndarray:
    """Mirrored so that the strongest of a few coarse differences between the sides is positive."""
    down, across = ((np.arange(side) + 0.5) * np.pi / side for side in smooth.shape[1:])
    rows, odd = np.cos(np.outer(np.arange(3), down)), np.cos(np.outer(across, [1, 3]))
    lean = (rows @ smooth @ odd).reshape(len(smooth), -1)
    # Cubed, so that the strongest decides, yet without a jump where two are about equal.
    return np.where((lean**3).sum(1)[:, None, None] < 0, smooth[:, :, ::-1], smooth)


def borders(smooth: np.ndarray) -> np.ndarray:
    return np.hstack([smooth[:, 0], smooth[:, -1], smooth[:, :, 0], smooth[:, :, -1]])


def _sample(smooth: np.ndarray, poses: np.ndarray, points: np.ndarray) -> Pair:
    """Bilinear values at the posed points, and which points lie within the image."""
    count, height, width = smooth.shape
    free_x, free_y = poses[:, 0] @ points, poses[:, 1] @ points
    x, y = free_x.clip(0, width - 1.001), free_y.clip(0, height - 1.001)
    left, top, flat = np.floor(x), np.floor(y), smooth.astype(np.float32).ravel()
    at = (top * width + left).astype(np.intp) + np.arange(count)[:, None] * (height * width)
    a, b, c, d = (flat[offset:].take(at) for offset in (0, 1, width, width + 1))
    upper, lower = a + (b - a) * (x - left), c + (d - c) * (x - left)
    return upper + (lower - upper) * (y - top), (x == free_x) & (y == free_y)


def unit(*parts: np.ndarray) -> np.ndarray:
    rows = np.hstack([part.reshape(len(part), -1) for part in parts], dtype=np.float32)
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-6)


def by_ink(smooth: np.ndarray) -> Pair:
    """For a shape on a plain background: its centre and spread undo all of a warp but the turn."""
    count, height, width = smooth.shape
    background = np.sort(borders(smooth).astype(np.float32))[:, [height + width]]
    ink = np.abs(smooth.reshape(count, -1) - background)
    ink = np.maximum(ink - 0.15 * ink.max(1, keepdims=True), 1e-6)
    y, x = np.indices((height, width), np.float32).reshape(2, -1)
    sums = (ink @ np.stack([x**0, x, y, x * x, x * y, y * y], 1)).T
    x, y, xx, xy, yy = sums[1:] / sums[0]
    xx, xy, yy = xx - x * x, xy - x * y, yy - y * y
    xx, yy = np.stack([xx, yy]) + 0.06 * (xx + yy) + 0.1  # or a thin 1 would fill the square
    root = np.sqrt(xx * yy - xy**2)  # for twice the covariance's square root, in closed form
    xx, xy, yy = np.stack([xx + root, xy, yy + root]) * 2 / np.sqrt(xx + yy + 2 * root)
    poses = np.stack([xx, xy, x, xy, yy, y], 1).reshape(-1, 2, 3)

    # A turn changes only the phase of the waves round each ring, and alike on all rings.
    rings = _sample(smooth, poses, _RINGS)[0]
    rings = unit((rings - rings.mean(1, keepdims=True)) * np.sqrt(_RADII.ravel()))
    waves = (rings.reshape(-1, len(_WAVES)) @ _WAVES).reshape(count, len(_RADII), -1)
    twists = waves[:, 1:, 1:] * waves[:, :-1, 1:].conj()
    twists *= 0.7 / (np.sqrt(np.abs(twists)) + 1e-6)
    return poses, unit(waves[:, :, 0].real, np.abs(waves[:, :, 1:]), twists.real, twists.imag)


def _spectrum(smooth: np.ndarray) -> np.ndarray:
    window = np.outer(*(np.hanning(side + 2)[1:-1] for side in smooth.shape[1:])).astype("f4")
    level = (smooth * window).sum((1, 2), keepdims=True) / window.sum()
    return scipy.fft.rfft2((smooth - level) * window)


def by_spectrum(smooth: np.ndarray) -> Pair:
    """For what fills the frame, and so loses a part when shifted: all poses are the same."""
    count, height, width = smooth.shape
    frame = np.array([[0.42 * width, 0, width / 2], [0, 0.42 * height, height / 2]], "f4")
    down, across = np.arange(-6, 7)[:, None], np.arange(min(7, width // 2 + 1))
    low = np.abs(_spectrum(smooth)[:, down % height, across]) * np.hypot(down, across) ** 0.5
    return np.tile(frame - np.array([0, 0, 0.5], "f4"), (count, 1, 1)), unit(low)


def _shifts(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The x and y at which the two correlate best."""
    cross, sides = _spectrum(b) * _spectrum(a).conj(), np.array(a.shape[:0:-1])
    correlation = scipy.fft.irfft2(cross / (np.sqrt(np.abs(cross)) + 1e-6), a.shape[1:])
    peaks = np.stack(np.divmod(correlation.reshape(len(a), -1).argmax(1), sides[0])[::-1], 1)
    return (peaks + sides // 2) % sides - sides // 2


def mismatch(a: np.ndarray, b: np.ndarray, pose_a: np.ndarray, pose_b: np.ndarray) -> np.ndarray:
    """The share of each b's variance that a, warped and with another contrast, does not explain.

    Lucas and Kanade's alignment, in its inverse form, which needs the gradients of a alone.
    """
    pose_b = pose_b.copy()
    if (unposed := (pose_a == pose_b).all((1, 2))).any():
        pose_b[unposed, :, 2] += _shifts(a[unposed], b[unposed])
    target, in_a = _sample(a, pose_a, _SQUARE)
    slopes = np.gradient(target.reshape(-1, GRID, GRID), 2 / (GRID - 1), axis=(2, 1))
    warps = [slope.reshape(len(a), 1, -1) * _SQUARE for slope in slopes]
    causes = np.hstack([*warps, target[:, None], in_a[:, None]]) * in_a[:, None]
    gram = (causes @ causes.swapaxes(1, 2)) * (1 + 1e-5 * np.eye(8)) + np.eye(8)  # never singular
    inverse = np.linalg.inv(gram).astype(np.float32)
    for _ in range(3):
        seen, in_b = _sample(b, pose_b, _SQUARE)
        fit = inverse @ (causes @ ((seen - target) * in_b)[:, :, None])
        move = fit[:, :6] / (1 + fit[:, 6:7]).clip(0.5)
        pose_b -= pose_b[:, :, :2] @ move.reshape(-1, 2, 3)
    both = in_a & in_b
    left = (seen - target - (fit.swapaxes(1, 2) @ causes)[:, 0]) * both
    seen = (seen - ((seen * both).sum(1) / both.sum(1).clip(1))[:, None]) * both
    variance = np.square(seen).sum(1)
    is_telling = (both.sum(1) > 0.6 * in_a.sum(1)) & (variance > 1)
    return np.where(is_telling, np.square(left).sum(1) / variance.clip(1), 1)
