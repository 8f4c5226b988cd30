"""From a drawing or a photo to the strokes of what is written on it.

One look at the whole picture finds the writing. A second, closer one traces it.
"""

from dataclasses import dataclass, replace

import numpy as np
from PIL import Image, ImageOps, ImageStat
from scipy import ndimage

from .filters import contrast, highest_near, relative_ink
from .marks import Writing, find_writing
from .ruling import frame_of, without_ruling
from .strokes import box_of, extent, has_too_much_line, stroke_width

_OVERVIEW_SIDES = 160, 320, 640  # the least, the first that is tried, and the most
_CLOSE_UP_SIDES = 240, 1_400  # the least and the most
_CHARACTER_SIDE = 60  # in a close-up of many
_CLEAR = 0.8  # a score that leaves no doubt, and saves looking further
_SMALLEST_PHOTO = 64  # anything smaller is a drawing, or cropped to the character

Region = tuple[float, float, float, float]  # left, top, right, bottom


@dataclass(frozen=True)
class Traced:
    strokes: np.ndarray  # true where there is ink, and cropped to it
    corner: np.ndarray  # its left and top in the picture
    scale: float  # the picture's pixels in one of these
    clutter: float  # the share of the paper around it that is not plain


def find_strokes(picture: Image.Image, many: bool = False) -> Traced | None:
    """Those of one character, unless `many` may be there. None for a blank page."""
    grey = picture.convert("L")
    traced = _traced(grey, many)
    if traced is None and picture.mode == "RGB":  # ink may differ from paper in colour alone
        spreads = ImageStat.Stat(picture).stddev
        if max(spreads) > 3 * ImageStat.Stat(grey).stddev[0]:
            return _traced(picture.getchannel(int(np.argmax(spreads))), many)
    return traced


def _traced(picture: Image.Image, many: bool) -> Traced | None:
    paper, margin = _paper_of_tight_crop(picture), np.zeros(2, int)
    if paper is None and max(picture.size) <= _SMALLEST_PHOTO:
        picture = _without_grain(picture)
        paper = int(np.median(border_of(np.asarray(picture))))
    may_be_ruled = paper is None
    if paper is not None:  # here a stroke at the border is the character's own, so give it room
        margin[:] = max(picture.size) // 5
    elif many and (paper := _paper_of_tight_line(picture)) is not None:
        margin[1] = picture.height // 4  # or a 1 would run from edge to edge, as a rule does
    picture = ImageOps.expand(picture, tuple(margin.tolist()), paper or 0)
    least, usual, most = _OVERVIEW_SIDES
    for side in sorted({min(max(*picture.size, least), limit) for limit in (usual, most)}):
        grey = _view(picture, (0, 0, *picture.size), side)
        found = _search(grey, may_be_ruled, many)
        if found and found[0][0].score > _CLEAR and found[0][0].size > side / 16:
            break
    if may_be_ruled and (not found or _spans(found[0][0])):
        # Cropped to the character, a straight stroke runs from edge to edge as a rule does.
        whole = _search(grey, False, many)[:1]
        if whole and _spans(whole[0][0]) and _is_bold_and_alone(whole[0][0]):
            found, may_be_ruled = whole, False
    for writing, is_light in found:
        if closer := _close_up(picture, writing, is_light, may_be_ruled, many):
            return replace(closer, corner=closer.corner - margin)
    return None


def _without_grain(picture: Image.Image) -> Image.Image:
    """In a tiny picture, one grain of the paper is as wide as the pen."""
    grey = np.asarray(picture, np.float32)
    if min(grey.shape) < 3 or (grain := np.median(abs(np.diff(grey)))) < 2:
        return picture
    off = grey - ndimage.median_filter(grey, 11)
    return Image.fromarray((grey - off.clip(-2 * grain, 2 * grain)).astype(np.uint8))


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


def _paper_of_tight_line(picture: Image.Image) -> int | None:
    """The paper's grey level, if a line of writing fills the picture's height."""
    if picture.width < 1.5 * picture.height:
        return None
    grey = np.asarray(picture.reduce(picture.height // 100 or 1), np.int16)
    off = abs(grey - (paper := int(np.median(grey))))
    is_ink = off > off.max() / 2
    in_rows = is_ink[:, is_ink.mean(0) < 0.9].any(1)  # but for the walls of a form's boxes
    is_paper = off < off.max() / 8
    least = 0.5 if is_paper[[0, -1]].all() else 0.85  # then no rule runs down it
    return paper if in_rows.mean() > least and is_paper.mean() > 0.5 else None


def _close_up(
    picture: Image.Image, writing: Writing, is_light: bool, may_be_ruled: bool, many: bool
) -> Traced | None:
    """None where the marks turn out not to be writing."""
    scale, corner = max(picture.size) / max(writing.strokes.shape), np.zeros(2)
    # The first look may have caught only a part, which the next one then shows to go on.
    for _ in range(4):
        size, length = writing.size * scale, extent(writing.box) * scale
        start, stop = corner + scale * np.array([(s.start, s.stop) for s in writing.box[::-1]]).T
        width = stroke_width(writing.strokes[writing.box]) * scale
        # With room at its sides, where a number may go on.
        room = size * np.array([1.5 if length > 1.5 * size else 0.5, 0.5])
        middle, reach = (start + stop) / 2, np.maximum((stop - start) / 2 + room, size)
        corner, end = np.maximum(middle - reach, 0), np.minimum(middle + reach, picture.size)
        side = int(np.clip(max(end - corner) / size * _CHARACTER_SIDE, *_CLOSE_UP_SIDES))
        scale = max(end - corner) / side
        blur = min(max(0.7, 0.2 * width / scale), 2)
        grey = _view(picture, (*corner.tolist(), *end.tolist()), side, blur)
        grey = 1 - grey if is_light else grey
        grey = without_ruling(grey) if may_be_ruled else grey
        window = int(np.clip(5 * width / scale, 15, side / 2.5))
        centre = tuple(((middle - corner) / (end - corner))[::-1])
        closer = find_writing(grey, window, centre, many)
        if closer is None:
            return None
        # It may shrink by leaving out its box, but not otherwise.
        share = extent(closer.box) * scale / length
        if share < 0.5 and (share < 0.25 or frame_of(writing.strokes) is None):
            return None
        writing = closer
        has_grown = (share - 1) * length > 0.3 * size
        if not has_grown and stroke_width(closer.strokes[closer.box]) * scale < 2 * width:
            rows, columns = (found := _in_frame(closer, grey, centre, many) or closer).box
            corner += scale * np.array([columns.start, rows.start])
            return Traced(found.strokes[found.box], corner, scale, _clutter(grey, found.strokes))
    return None  # it goes on and on, as the edge of the sheet does


def _clutter(grey: np.ndarray, strokes: np.ndarray) -> float:
    edges, around = contrast(grey, 7), ~highest_near(strokes, 15)
    return float(np.sum(edges[around] > np.median(edges[strokes]) / 3) / max(around.sum(), 1))


def _in_frame(
    outer: Writing, grey: np.ndarray, centre: tuple[float, float], many: bool
) -> Writing | None:
    """What is written in `outer`, if that is a box. A square 0 or 8 has nothing tall in it."""
    if (frame := frame_of(outer.strokes)) is None:
        return None
    window = extent(outer.box) // 4
    page = np.where(frame, relative_ink(grey, window)[1], grey)
    if (inner := find_writing(page, window, centre, many)) is None:
        return None
    is_tall = len(inner.strokes[inner.box]) > 0.25 * len(outer.strokes[outer.box])
    return inner if is_tall and inner.strokes[outer.box].sum() == inner.strokes.sum() else None


def _view(picture: Image.Image, region: Region, side: int, blur: float = 0.7) -> np.ndarray:
    sides = np.subtract(region[2:], region[:2])
    width, height = np.maximum(np.rint(sides * side / sides.max()), 3).astype(int).tolist()
    resized = picture.resize((width, height), Image.Resampling.BICUBIC, region, reducing_gap=2)
    return ndimage.gaussian_filter(np.asarray(resized, np.float32) / 255, blur)


def _search(grey: np.ndarray, may_be_ruled: bool, many: bool) -> list[tuple[Writing, bool]]:
    """Tries dark and light ink, and pens from fine to broad. Each find says if its ink is light."""
    found: list[tuple[Writing, bool]] = []
    # Ink lies further from the brightness around it than paper does.
    skew = np.mean((grey - ndimage.uniform_filter(grey, max(grey.shape) // 3)) ** 3)
    for is_light in (bool(skew > 0), bool(skew <= 0)):
        page = 1 - grey if is_light else grey
        page = without_ruling(page) if may_be_ruled else page
        for share in (1 / 32, 1 / 12, 1 / 4):
            window = round(share * max(grey.shape))
            writing = find_writing(page, window, (0.5, 0.5), many)
            # Paper between two dark lines is a light stripe too, but no lighter than the rest.
            if writing and (not is_light or grey[writing.strokes].mean() > np.median(grey) + 0.04):
                found.append((writing, is_light))
                if writing.score > _CLEAR and stroke_width(writing.strokes) < window / 3:
                    break
        best = max((writing.score for writing, _ in found), default=0)
        if best > _CLEAR and not is_light:
            break
    # Of those that do about as well, the finest pen lets in the least shadow.
    return sorted(found, key=lambda pair: -min(pair[0].score, 0.85 * best))


def _spans(writing: Writing) -> bool:
    sides = zip(writing.box, writing.strokes.shape, strict=True)
    return any(side.stop - side.start > 0.9 * length for side, length in sides)


def _is_bold_and_alone(writing: Writing) -> bool:
    """Unlike a margin line, which is finer, or a grid."""
    is_bold = stroke_width(writing.strokes) > 0.02 * extent(writing.box)
    return is_bold and not has_too_much_line(writing.strokes)
