"""Making a picture look like a run's training images."""

from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageOps
from scipy import ndimage

from .ink import border_of, find_strokes
from .strokes import box_of, extent, stroke_width

_SAMPLE = 200
_FINE = 4  # strokes are measured at this many times the run's resolution
_FLAT = 8  # grey levels within this of each other count as one


def framing_of(train_images: np.ndarray) -> StrokeFraming | PlainFraming:
    """Pen strokes on a plain background get MNIST's treatment; all else is only resized."""
    rows = np.random.default_rng(0).permutation(len(train_images))[:_SAMPLE]
    sample, shape = train_images[rows].astype(np.int16), train_images.shape[1:]
    borders = border_of(sample)
    background = int(np.median(borders))
    is_plain = np.mean(abs(borders - background) <= _FLAT) > 0.6
    plain = PlainFraming(shape, background if is_plain else None)
    if not is_plain or np.ptp(sample, axis=1).max() > _FLAT:
        return plain
    inks = [ink for ink in abs(sample[:, 0] - background) if ink.max() > _FLAT]
    if not inks:
        return plain
    sizes = np.array([extent(box_of(ink > _FLAT)) for ink in inks])
    widths = [stroke_width(_enlarged(ink) > ink.max() / 2) / _FINE for ink in inks]
    # Strokes are narrow, and leave most of the image bare; clothes and other shapes do not.
    if np.median(widths / sizes) > 0.22 or np.mean(np.array(inks) > _FLAT) > 0.42:
        return plain
    by_mass, by_box = (np.array([_centre(ink, mass) for ink in inks]) for mass in (True, False))
    is_by_mass = bool(by_mass.std(0).sum() <= by_box.std(0).sum())
    thin, usual, thick = np.quantile(widths, [0.25, 0.5, 0.95]).tolist()
    peak = int(np.median([ink.max() for ink in inks]))
    return StrokeFraming(
        shape,
        background,
        ink=background + peak if background < 128 else background - peak,
        size=min(int(np.median(sizes)), max(shape[1:])),
        is_by_mass=is_by_mass,
        centre=(by_mass if is_by_mass else by_box).mean(0),
        widths=(thin, usual, thick),
    )


@dataclass(frozen=True, eq=False)
class StrokeFraming:
    """For MNIST: 0 and 255, a size of 20, the centre of mass at (14, 14), strokes about 2.5."""

    shape: tuple[int, ...]
    background: int
    ink: int
    size: int  # the longer side of a character
    is_by_mass: bool  # or else centred by its bounding box
    centre: np.ndarray
    widths: tuple[float, float, float]  # of a thin, a usual and a thick stroke

    def apply(self, picture: Image.Image) -> np.ndarray | None:
        """C×H×W of uint8, or None for a blank page."""
        if self.is_framed(picture):
            return np.broadcast_to(np.asarray(picture.convert("L")), self.shape)
        traced = find_strokes(picture)
        return self.drawn(traced.strokes) if traced else None

    def drawn(self, strokes: np.ndarray) -> np.ndarray:
        image = self.background + (self.ink - self.background) * self._placed(strokes)
        return np.broadcast_to(np.rint(image).clip(0, 255).astype(np.uint8), self.shape)

    def inks(self, images: np.ndarray, side: int) -> np.ndarray:
        """Images in this frame as N × side × side of uint8, light on black."""
        inks = abs(images[:, 0] - np.float32(self.background)) / abs(self.ink - self.background)
        inks = (255 * inks.clip(0, 1)).astype(np.uint8)
        if inks.shape[1:] == (side, side):
            return inks
        return np.array([ImageOps.pad(Image.fromarray(ink), (side, side)) for ink in inks])

    def is_framed(self, picture: Image.Image) -> bool:
        if picture.size[::-1] != self.shape[1:]:
            return False
        ink = abs(np.asarray(picture.convert("L"), np.int16) - self.background)
        return bool(
            np.median(ink) == 0
            and ink.max() > abs(self.ink - self.background) / 2
            and abs(extent(box_of(ink > 0)) - self.size) <= 0.15 * self.size
            and abs(_centre(ink, self.is_by_mass) - self.centre).max() < 0.75
        )

    def _placed(self, strokes: np.ndarray) -> np.ndarray:
        """Ink from 0 to 1, in the run's frame."""
        strokes = self._with_usual_pen(strokes)
        room = np.minimum(self.size, self.shape[1:])
        scale = (room / strokes.shape).min()
        height, width = (max(1, round(side * scale)) for side in strokes.shape)
        fine = Image.fromarray(strokes.astype(np.float32))
        ink = np.asarray(fine.resize((width, height), Image.Resampling.HAMMING))
        corner = np.rint(self.centre - _centre(ink, self.is_by_mass)).astype(int)
        top, left = corner.clip(0, np.subtract(self.shape[1:], ink.shape))
        framed = np.zeros(self.shape[1:], np.float32)
        framed[top : top + height, left : left + width] = ink / ink.max()
        return framed

    def _with_usual_pen(self, strokes: np.ndarray) -> np.ndarray:
        thin, usual, thick = (width / self.size for width in self.widths)
        size, width = max(strokes.shape), stroke_width(strokes)
        if thin <= width / size <= thick:
            return strokes
        wanted = usual if width / size < thin else thick
        # A wider stroke also makes the whole character larger.
        change = (wanted * size - width) / (1 - wanted) / 2
        padded = np.pad(strokes, int(max(change, 0)) + 2)
        if change > 0:
            redrawn = ndimage.distance_transform_edt(~padded) <= change + 0.5
        else:
            depth = ndimage.distance_transform_edt(padded)
            # Narrow parts keep their middle, so that no stroke is cut.
            middle = ndimage.maximum_filter(depth, int(width) | 1) / 2
            redrawn = depth > np.minimum(-change, middle)
        return redrawn[box_of(redrawn)]


@dataclass(frozen=True)
class PlainFraming:
    shape: tuple[int, ...]
    background: int | None  # None for photos, which fill their frame

    def apply(self, picture: Image.Image) -> np.ndarray | None:
        """C×H×W of uint8, or None for a picture of one colour."""
        channels, height, width = self.shape
        picture = picture.convert("RGB" if channels == 3 else "L")
        if np.ptp(np.asarray(picture), axis=(0, 1)).max() <= _FLAT:
            return None
        if self.background is None or channels == 3:
            picture = ImageOps.fit(picture, (width, height))
        else:
            # Fashion-MNIST and its like are negatives of objects on white.
            if np.mean(abs(border_of(np.asarray(picture, np.int16)) - self.background) > 128) > 0.9:
                picture = ImageOps.invert(picture)
            scale = min(width / picture.width, height / picture.height)
            small = picture.resize([max(1, round(side * scale)) for side in picture.size])
            picture = Image.new("L", (width, height), self.background)
            picture.paste(small, ((width - small.width) // 2, (height - small.height) // 2))
        return np.broadcast_to(np.atleast_3d(np.asarray(picture)).transpose(2, 0, 1), self.shape)


def _enlarged(ink: np.ndarray) -> np.ndarray:
    size = _FINE * ink.shape[1], _FINE * ink.shape[0]
    return np.asarray(Image.fromarray(ink.astype(np.float32)).resize(size))


def _centre(ink: np.ndarray, is_by_mass: bool) -> np.ndarray:
    if is_by_mass:
        return np.array(ndimage.center_of_mass(ink))
    return np.array([(side.start + side.stop - 1) / 2 for side in box_of(ink > ink.max() / 8)])
