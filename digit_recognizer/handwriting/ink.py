"""From a drawing or a photo to the strokes of the character on it.

One look at the whole picture finds the character. A second, closer one traces it.
"""

import numpy as np
from PIL import Image, ImageOps, ImageStat
from scipy import ndimage

from .marks import (
    Writing,
    box_of,
    extent,
    find_writing,
    has_too_much_line,
    relative_ink,
    stroke_width,
)
from .ruling import frame_of, without_ruling

_OVERVIEW_SIDES = 160, 640  # the least and the most
_CLOSE_UP_SIDE = 240
_SMALLEST_PHOTO = 64  # anything smaller is a drawing, or cropped to the character

Region = tuple[float, float, float, float]  # left, top, right, bottom


def find_strokes(picture: Image.Image) -> np.ndarray | None:
    """True where the character's ink is, cropped to it. None for a blank page."""
    grey = picture.convert("L")
    strokes = _strokes(grey)
    if strokes is None and picture.mode == "RGB":  # ink may differ from paper in colour alone
        spreads = ImageStat.Stat(picture).stddev
        if max(spreads) > 3 * ImageStat.Stat(grey).stddev[0]:
            return _strokes(picture.getchannel(int(np.argmax(spreads))))
    return strokes


def _strokes(picture: Image.Image) -> np.ndarray | None:
    paper = _paper_of_tight_crop(picture)
    if paper is None and max(picture.size) <= _SMALLEST_PHOTO:
        paper = int(np.median(border_of(np.asarray(picture))))
    may_be_ruled = paper is None
    if paper is not None:  # here a stroke at the border is the character's own, so give it room
        picture = ImageOps.expand(picture, max(picture.size) // 5, paper)
    side = int(np.clip(max(picture.size), *_OVERVIEW_SIDES))
    grey = _view(picture, (0, 0, *picture.size), side)
    found = _search(grey, may_be_ruled)
    if may_be_ruled and (not found or _spans(found[0][0])):
        # Cropped to the character, a straight stroke runs from edge to edge as a rule does.
        whole = _search(grey, may_be_ruled=False)[:1]
        if whole and _spans(whole[0][0]) and _is_bold_and_alone(whole[0][0]):
            found, may_be_ruled = whole, False
    for writing, is_light in found:
        if closer := _close_up(picture, writing, is_light, may_be_ruled):
            return closer.strokes[closer.box]
    return None


def border_of(images: np.ndarray) -> np.ndarray:
    return np.concatenate([images[..., [0, -1], :].ravel(), images[..., [0, -1]].ravel()])


def _paper_of_tight_crop(picture: Image.Image) -> int | None:
    """The paper's grey level, if one bold character reaches all four sides.

    Its ink may cover more than the paper does, but it is in one piece, and cuts the paper up.
    """
    grey = _view(picture, (0, 0, *picture.size), _SMALLEST_PHOTO, blur=0)
    dark, light = np.quantile(grey, [0.05, 0.95])
    is_dark = grey < (dark + light) / 2
    if np.mean(abs(grey - (dark + light) / 2) > (light - dark) / 4) < 0.75:  # not two tones
        return None
    for ink in (is_dark, ~is_dark):
        if (
            ndimage.label(ink)[1] == 1
            and min(np.divide(ink[box := box_of(ink)].shape, ink.shape)) > 0.95
            and ndimage.label(~ink[box])[1] > 1
            and border_of(ink).mean() < 0.7
            and 0.05 < stroke_width(ink) / _SMALLEST_PHOTO < 0.25
            and not has_too_much_line(ink)
        ):
            return round(255 * float(np.median(grey[~ink])))
    return None


def _close_up(
    picture: Image.Image, writing: Writing, is_light: bool, may_be_ruled: bool
) -> Writing | None:
    """None where the marks turn out not to be writing."""
    scale = max(picture.size) / max(writing.strokes.shape)
    region: Region = (0, 0, *picture.size)
    # The first look may have caught only a part, which the next one then shows to go on.
    for _ in range(4):
        size = extent(writing.box) * scale
        y, x = ((s.start + s.stop) / 2 * scale for s in writing.box)
        x, y = x + region[0], y + region[1]
        width = stroke_width(writing.strokes[writing.box]) * scale
        right, bottom = min(picture.width, x + size), min(picture.height, y + size)
        region = left, top, _, _ = max(0, x - size), max(0, y - size), right, bottom
        scale = max(right - left, bottom - top) / _CLOSE_UP_SIDE
        grey = _view(picture, region, _CLOSE_UP_SIDE, blur=min(max(0.7, 0.2 * width / scale), 2))
        grey = 1 - grey if is_light else grey
        grey = without_ruling(grey) if may_be_ruled else grey
        window = int(np.clip(5 * width / scale, 15, _CLOSE_UP_SIDE / 2.5))
        centre = (y - top) / (bottom - top), (x - left) / (right - left)
        closer = find_writing(grey, window, centre)
        if closer is None:
            return None
        # It may shrink by leaving out its box, but not otherwise.
        share = extent(closer.box) * scale / size
        if share < 0.5 and (share < 0.25 or frame_of(writing.strokes) is None):
            return None
        writing = closer
        has_grown = share > 1.3
        if not has_grown and stroke_width(closer.strokes[closer.box]) * scale < 2 * width:
            return _in_frame(closer, grey, centre) or closer
    return None  # it goes on and on, as the edge of the sheet does


def _in_frame(outer: Writing, grey: np.ndarray, centre: tuple[float, float]) -> Writing | None:
    """What is written in `outer`, if that is a box. A square 0 or 8 has nothing tall in it."""
    if (frame := frame_of(outer.strokes)) is None:
        return None
    window = extent(outer.box) // 4
    page = np.where(frame, relative_ink(grey, window)[1], grey)
    if (inner := find_writing(page, window, centre)) is None:
        return None
    is_tall = len(inner.strokes[inner.box]) > 0.25 * len(outer.strokes[outer.box])
    return inner if is_tall and inner.strokes[outer.box].sum() == inner.strokes.sum() else None


def _view(picture: Image.Image, region: Region, side: int, blur: float = 0.7) -> np.ndarray:
    sides = np.subtract(region[2:], region[:2])
    width, height = np.maximum(np.rint(sides * side / sides.max()), 3).astype(int).tolist()
    resized = picture.resize((width, height), Image.Resampling.BICUBIC, region)
    return ndimage.gaussian_filter(np.asarray(resized, np.float32) / 255, blur)


def _search(grey: np.ndarray, may_be_ruled: bool) -> list[tuple[Writing, bool]]:
    """Tries dark and light ink, and pens from fine to broad. Each find says if its ink is light."""
    found: list[tuple[Writing, bool]] = []
    for is_light in (False, True):
        page = 1 - grey if is_light else grey
        page = without_ruling(page) if may_be_ruled else page
        for share in (1 / 32, 1 / 12, 1 / 4):
            writing = find_writing(page, round(share * max(grey.shape)), (0.5, 0.5))
            # Paper between two dark lines is a light stripe too, but no lighter than the rest.
            if writing and (not is_light or grey[writing.strokes].mean() > np.median(grey) + 0.04):
                found.append((writing, is_light))
    best = max((writing.score for writing, _ in found), default=0)
    # Of those that do about as well, the finest pen lets in the least shadow.
    return sorted(found, key=lambda pair: -min(pair[0].score, 0.85 * best))


def _spans(writing: Writing) -> bool:
    sides = zip(writing.box, writing.strokes.shape, strict=True)
    return any(side.stop - side.start > 0.9 * length for side, length in sides)


def _is_bold_and_alone(writing: Writing) -> bool:
    """Unlike a margin line, which is finer, or a grid."""
    is_bold = stroke_width(writing.strokes) > 0.02 * extent(writing.box)
    return is_bold and not has_too_much_line(writing.strokes)
