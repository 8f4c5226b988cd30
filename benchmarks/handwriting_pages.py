"""Renders 28×28 digits as the drawings and photos that people bring, as the bytes of a file."""

import io
from dataclasses import dataclass, replace

import numpy as np
from PIL import ExifTags, Image, ImageDraw
from scipy import ndimage

Colour = tuple[int, int, int]
BLUE, PENCIL, GREY_PAPER, CREAM = (30, 45, 130), (150, 150, 155), (125, 122, 116), (232, 226, 212)


@dataclass(frozen=True)
class Page:
    size: tuple[int, int] = (480, 360)
    height: tuple[float, float] = (0.35, 0.7)  # the digit's least and most, of the shorter side
    pen: float | None = None  # a line's width, of the digit's height; None keeps MNIST's own
    ink: Colour = (0, 0, 0)
    paper: Colour | None = (255, 255, 255)  # None is transparent
    ruling: str = ""  # "ruled" or "squared"
    has_clutter: bool = False
    has_table: bool = False
    is_photo: bool = False  # uneven light, vignetting, grain and blur
    has_shadow: bool = False
    is_sideways: bool = False
    noise: float = 0
    quality: int | None = None  # of a JPEG; None is a PNG


_PHOTO = Page(pen=0.04, ink=BLUE, paper=CREAM, is_photo=True, noise=3, quality=85)
CONDITIONS = {
    "dark on light": Page(),
    "light on dark": Page(ink=(240, 240, 240), paper=(25, 35, 30)),
    "transparent background": Page(paper=None),
    "EXIF rotation": Page(is_sideways=True, quality=90),
    "thin line, off-centre": Page(size=(800, 600), height=(0.15, 0.35), pen=0.015),
    "ballpoint, dim paper, shadow": replace(
        _PHOTO, ink=(25, 32, 80), paper=GREY_PAPER, has_shadow=True
    ),
    "ruled paper": replace(_PHOTO, ruling="ruled"),
    "squared paper": replace(_PHOTO, ruling="squared"),
    "specks and a neighbour": replace(_PHOTO, has_clutter=True),
    "JPEG noise": replace(_PHOTO, noise=10, quality=20),
    "12 megapixels": replace(_PHOTO, size=(4000, 3000), height=(0.1, 0.5), has_shadow=True),
    "pencil on squared paper": replace(_PHOTO, ink=PENCIL, ruling="squared"),
    "sheet on a table": replace(_PHOTO, height=(0.15, 0.35), ruling="ruled", has_table=True),
}


def render(digit: np.ndarray, page: Page, rng: np.random.Generator) -> bytes:
    """`digit` is H×W of uint8, light on black, and may be a number. Empty, it is a blank page."""
    # Larger pages are composed small and enlarged, then given their noise: it saves seconds each.
    shrink = max(1, page.size[0] // 1000)
    width, height = (side // shrink for side in page.size)
    cover = _written(digit, page, width, height, rng)
    if page.has_clutter:
        cover = np.maximum(cover, _clutter(cover, rng))
    if page.paper is None:
        picture = Image.new("RGBA", (width, height), page.ink)
        picture.putalpha(Image.fromarray((255 * cover).astype(np.uint8)))
    else:
        pixels = np.full((height, width, 3), page.paper, np.float32)
        if page.ruling:
            pixels *= _ruling(page.ruling, width, height, rng)
        if page.is_photo:  # the pen's pressure varies, and ink lets the rules show through
            cover = cover * (0.85 + 0.15 * _smooth(width, height, 20, rng)).clip(0.5, 1)
        pixels *= 1 + cover[..., None] * (np.divide(page.ink, page.paper, dtype=np.float32) - 1)
        if page.has_table:
            pixels = _on_table(pixels, rng)
        if page.is_photo:
            pixels = ndimage.gaussian_filter(pixels * _light(page, pixels, rng), (0.6, 0.6, 0))
        picture = Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
    return _saved(picture.resize(page.size, Image.Resampling.BILINEAR), page, rng)


def side_by_side(digits: np.ndarray, gap: int = 3) -> np.ndarray:
    """N×28×28 as one number, with `gap` empty columns between the digits."""
    narrow = [np.pad(digit[:, digit.any(0)], ((0, 0), (0, gap))) for digit in digits]
    return np.pad(np.hstack(narrow), ((0, 0), (4, 1)))


def _written(
    digit: np.ndarray, page: Page, width: int, height: int, rng: np.random.Generator
) -> np.ndarray:
    aspect = digit.shape[1] / digit.shape[0]
    fine = np.asarray(Image.fromarray(digit).resize((round(224 * aspect), 224))) > 110
    if page.pen and fine.any():
        fine = ndimage.distance_transform_edt(~_skeleton(fine)) <= page.pen * 160 / 2
    side = round(rng.uniform(*page.height) * height * 28 / 20)
    margin = round(0.2 * height) if page.has_table else 0
    side = min(side, int((width - 2 * margin) / aspect))
    size = int(side * aspect), side
    room = zip((width, height), size, strict=True)
    left, top = (int(rng.integers(margin, whole - part - margin + 1)) for whole, part in room)
    cover = Image.new("F", (width, height))
    cover.paste(Image.fromarray(fine.astype(np.float32)).resize(size), (left, top))
    return np.asarray(cover).clip(0, 1)


def _skeleton(strokes: np.ndarray) -> np.ndarray:
    """Zhang and Suen's thinning (1984), with the 256 neighbourhoods looked up in tables."""
    ring = np.arange(256)[:, None] >> np.arange(8) & 1  # clockwise from north
    north, east, south, west = ring[:, ::2].T
    count, rises = ring.sum(1), (np.roll(ring, -1, 1) > ring).sum(1)
    is_spare = (count >= 3) & (count <= 6) & (rises == 1)
    tables = [
        is_spare & (east * south * (north | west) == 0),
        is_spare & (north * west * (east | south) == 0),
    ]
    bits = np.array([[128, 1, 2], [64, 0, 4], [32, 16, 8]])
    skeleton, before = strokes.astype(np.uint8), 0
    inked = skeleton[ndimage.find_objects(skeleton)[0]]
    while before != (before := inked.sum()):
        for table in tables:
            inked[table[ndimage.correlate(inked, bits, mode="constant")]] = 0
    return skeleton > 0


def _smooth(width: int, height: int, cells: int, rng: np.random.Generator) -> np.ndarray:
    coarse = Image.fromarray(rng.standard_normal((cells, cells), np.float32))
    return np.asarray(coarse.resize((width, height)))


def _axes(width: int, height: int, degrees: float) -> tuple[np.ndarray, np.ndarray]:
    """Coordinates from the middle, in heights, along and across a direction."""
    y = (np.arange(height, dtype=np.float32)[:, None] - height / 2) / height
    x = (np.arange(width, dtype=np.float32) - width / 2) / height
    cos, sin = float(np.cos(np.radians(degrees))), float(np.sin(np.radians(degrees)))
    return x * cos + y * sin, y * cos - x * sin


def _ruling(kind: str, width: int, height: int, rng: np.random.Generator) -> np.ndarray:
    x, y = _axes(width, height, rng.uniform(-12, 12))
    depth = 1 + rng.uniform(-0.1, 0.1) * x + rng.uniform(-0.1, 0.1) * y  # perspective
    x, y = x / depth, y / depth + rng.uniform(-0.02, 0.02) * x**2  # and a curl
    spacing = rng.uniform(0.08, 0.2)

    def line(distance: np.ndarray, absorbs: tuple[float, float, float]) -> np.ndarray:
        cover = (1.3 - abs(distance) * height).clip(0, 1)
        return 1 - cover[..., None] * np.array(absorbs, np.float32)

    def lines(across: np.ndarray) -> np.ndarray:
        return line((across + rng.random()) % spacing - spacing / 2, (0.27, 0.19, 0.06))

    margin = line(x + rng.uniform(0.3, 0.55), (0.08, 0.5, 0.45))
    return lines(y) * (lines(x) if kind == "squared" else margin)


def _clutter(cover: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    height, width = cover.shape
    clutter = Image.new("F", (width, height))
    draw = ImageDraw.Draw(clutter)
    for x, y, radius in rng.uniform((0, 0, 0.5), (width, height, 3), (15, 3)):
        draw.ellipse((x - radius, y - radius, x + radius, y + radius), 1)
    is_digit_left = cover[:, : width // 2].sum() > cover[:, width // 2 :].sum()
    x, y, reach = width * is_digit_left, rng.uniform(0.3, 0.7) * height, rng.uniform(15, 50)
    draw.ellipse((x - reach, y - 0.25 * height, x + reach, y + 0.25 * height), None, 1, 7)
    return np.asarray(clutter)


def _on_table(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    height, width, _ = pixels.shape
    x, y = _axes(width, height, rng.uniform(-8, 8))
    is_sheet = (abs(x) < rng.uniform(0.52, 0.65)) & (abs(y) < rng.uniform(0.38, 0.5))
    grain = Image.fromarray(rng.standard_normal((90, 6), np.float32)).resize((width, height))
    wood = (1 + 0.15 * np.asarray(grain))[..., None] * rng.uniform(0.4, 1.3) * (130, 90, 55)
    return np.where(is_sheet[..., None], pixels, wood.astype(np.float32))


def _light(page: Page, pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    height, width, _ = pixels.shape
    x, y = _axes(width, height, rng.uniform(0, 360))
    light = (1 + 0.15 * x - 0.25 * (x**2 + y**2)) * (1 + 0.012 * _smooth(width, height, 150, rng))
    if page.has_shadow:
        edge = np.tanh((y - rng.uniform(-0.3, 0.3)) / rng.uniform(0.01, 0.1))
        light *= 1 - rng.uniform(0.3, 0.55) * (1 + edge) / 2
    return light[..., None]


def _saved(picture: Image.Image, page: Page, rng: np.random.Generator) -> bytes:
    if page.noise:
        patch = np.rint(rng.normal(0, page.noise, (500, 500, 1))).astype(np.int16)
        noise = np.tile(patch, (6, 8, 1))[: picture.height, : picture.width]
        picture = Image.fromarray((np.asarray(picture) + noise).clip(0, 255).astype(np.uint8))
    content, exif = io.BytesIO(), Image.Exif()
    if page.is_sideways:
        orientation, degrees = [(3, 180), (6, 90), (8, 270)][rng.integers(3)]
        picture, exif[ExifTags.Base.Orientation] = picture.rotate(degrees, expand=True), orientation
    if page.quality:
        picture.save(content, "JPEG", quality=page.quality, exif=exif)
    else:
        picture.save(content, "PNG", compress_level=1)
    return content.getvalue()
