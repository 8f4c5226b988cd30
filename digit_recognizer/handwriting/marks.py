"""Which of the dark marks on light paper are writing."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import ndimage

from .filters import contrast, highest_near, relative_ink
from .strokes import CORNERS_TOO, Box, box_of, extent, has_too_much_line, stroke_width, widened

_FAINTEST = 0.03  # of the paper's brightness; print showing through from behind is fainter
_LEAST_SCORE = 0.12  # grain and the remains of rules score about half of this, faint pencil twice
_MOST_CANDIDATES, _MOST_MARKS = 6, 1_000


@dataclass(frozen=True)
class Writing:
    strokes: np.ndarray  # true where there is ink
    box: Box
    size: int  # of one character
    score: float  # how much it looks like writing: comparable only within one picture


@dataclass(frozen=True, eq=False)
class _Mark:
    label: int
    box: Box
    darkness: float
    depth: float  # the share of the picture that it reaches in from a border; 1 if it meets none

    @property
    def height(self) -> int:
        return self.box[0].stop - self.box[0].start

    @property
    def is_cut_off(self) -> bool:
        return self.depth < 0.3


def find_writing(
    grey: np.ndarray, window: int, centre: tuple[float, float], many: bool
) -> Writing | None:
    """Strokes narrower than `window`. Those near `centre` (fractions of the sides) come first.

    They are one character's, unless `many` may be there.
    """
    ink, paper = relative_ink(grey, window)
    low, grain = np.quantile(ink[::4, ::4], [0.16, 0.5]).tolist()
    ink -= min(grain, 0.15)
    if ink.max() < _FAINTEST:
        return None
    # Against the darkest ink nearby, not overall: the pen may fade, or a blot be darker than it.
    nearby = highest_near(ink, max(5, max(grey.shape) // 24))
    is_ink = ink > np.maximum(0.42 * nearby, min(max(3 * (grain - low), _FAINTEST / 2), 0.2))
    labels, _ = ndimage.label(is_ink, CORNERS_TOO)
    owners, amounts = labels[is_ink] - 1, ink[is_ink]
    areas = np.bincount(owners)
    darkness = np.bincount(owners, amounts) / areas
    offsets = np.argwhere(is_ink) / grey.shape - centre
    centrality = np.bincount(owners, np.exp(-6 * np.square(offsets).sum(1))) / areas
    boxes = ndimage.find_objects(labels)
    prominence = darkness * areas**0.5 * centrality
    marks = [
        _Mark(i + 1, boxes[i], darkness[i], _depth(boxes[i], grey.shape))
        for i in np.argsort(-prominence)[:_MOST_MARKS].tolist()
        if darkness[i] > _FAINTEST
    ]
    likeness = cache(lambda mark: _likeness(mark, labels, grey, ink, paper))
    ranks = []
    for mark in marks[:_MOST_CANDIDATES]:
        score, central = likeness(mark), centrality[mark.label - 1]
        # Far from the middle, and where the sheet ends, a weak mark is most likely the table.
        doubt = (1 - central) * np.ptp(paper[widened(mark.box, max(grey.shape) // 24)])
        is_writing = score >= _LEAST_SCORE and score * central > doubt
        is_underline = many and extent(mark.box) > 6 * mark.height
        ranks.append(is_writing * score * central * (0.3 if mark.is_cut_off or is_underline else 1))
    if not any(ranks):
        return None
    main = marks[np.argmax(ranks)]
    strokes = _gather(main, marks[:100], labels)
    size = extent(box_of(strokes))
    if many and (others := _neighbours(main, marks, labels, likeness)):
        size = int(np.median([mark.height for mark in [main, *others]]))
        strokes |= _with_pieces([main, *others], marks, labels, size)
    return Writing(strokes, box_of(strokes), size, max(ranks))


def _neighbours(
    main: _Mark, marks: list[_Mark], labels: np.ndarray, likeness: Callable[[_Mark], float]
) -> list[_Mark]:
    """The other characters: of the main one's ink and about its height, each near another."""
    rows, columns = labels.shape
    # In a picture cropped to one line, the border is no sign that a character is cut off.
    is_strip = main.height > 0.4 * rows and columns > 1.5 * rows
    waiting = [
        mark
        for mark in marks
        if mark is not main
        and mark.darkness > 0.4 * main.darkness
        and 0.4 < mark.height / main.height < 3.5
        and not _encloses(mark, main, labels)
    ]
    found = [main]

    def is_writing(mark: _Mark, known: _Mark) -> bool:
        if _follows(mark, known):
            return is_strip or len(found) > 1 or not mark.is_cut_off
        # The further off, the more it must look like the main one.
        distance = _gap(mark.box, known.box) / main.height
        least = max(_LEAST_SCORE, (0.25 if distance < 2 else 0.5) * likeness(main))
        return distance < 10 and not mark.is_cut_off and likeness(mark) > least

    for known in found:
        found.extend(mark for mark in waiting if is_writing(mark, known))
        waiting = [mark for mark in waiting if mark not in found]
    return found[1:]


def _follows(mark: _Mark, known: _Mark) -> bool:
    """As the next character does. In that place, even a blot is not passed over in silence."""
    shift = max(
        abs(mark.box[0].start - known.box[0].start), abs(mark.box[0].stop - known.box[0].stop)
    )
    is_near = _gap(mark.box, known.box) < 2.5 * known.height and shift < 0.4 * known.height
    return is_near and mark.darkness > 0.7 * known.darkness and extent(mark.box) < 3 * known.height


def _with_pieces(
    characters: list[_Mark], marks: list[_Mark], labels: np.ndarray, size: int
) -> np.ndarray:
    """With the smaller marks among them: bars, points and the rest of broken lines."""
    pen = stroke_width(labels[characters[0].box] == characters[0].label)
    pieces = [
        mark
        for mark in marks
        if mark.darkness > 0.4 * characters[0].darkness
        and pen <= extent(mark.box) < 1.5 * size
        and any(
            _gap(mark.box, c.box) < (0.05 if mark.is_cut_off else 0.5) * size for c in characters
        )
    ]
    return np.isin(labels, [mark.label for mark in characters + pieces], kind="table")


def _gap(one: Box, other: Box) -> int:
    return max(max(a.start - b.stop, b.start - a.stop) for a, b in zip(one, other, strict=True))


def _depth(box: Box, shape: tuple[int, ...]) -> float:
    return min(
        (side.stop - side.start) / length if side.start <= 2 or side.stop >= length - 2 else 1
        for side, length in zip(box, shape, strict=True)
    )


def _likeness(
    mark: _Mark, labels: np.ndarray, grey: np.ndarray, ink: np.ndarray, paper: np.ndarray
) -> float:
    """To writing: the contrast of its outline, times the root of its length."""
    size, side = extent(mark.box), max(grey.shape)
    is_sliver = mark.depth < min(0.15, size / side / 2)
    if is_sliver or size < max(7, 0.012 * side):
        return 0
    # Writing stands out from what is around it, unlike the grain of wood or cloth.
    around = widened(mark.box, max(side // 24, size // 4))
    others = ink[around][labels[around] != mark.label]
    if not others.size or np.mean(others > mark.darkness / 4) > 0.25:
        return 0
    near = widened(mark.box, 2)
    own = labels[near] == mark.label
    filled = ndimage.binary_fill_holes(own)
    hole_share = 1 - own.sum() / filled.sum()
    if hole_share < 0.06:
        own = filled  # pinholes, or the writing on a sheet, would pass for outline
    width = stroke_width(own)
    length = own.sum() / width
    # A round speck has π, as a tiny blurred character nearly has. A whole sheet has 4 to 4.5.
    if length / width < (4.6 if size > side / 8 else 3.5):
        # With holes it may be a very fat 8, which will do if nothing else is found.
        return _LEAST_SCORE if hole_share > 0.005 and mark.darkness > 0.3 else 0
    # It has a sharp edge all round. A shadow, or a corner of the table, has not.
    outline = own & ~ndimage.binary_erosion(own)
    sharpness = np.quantile(contrast(grey[near], 3)[outline], 0.25)
    # And the paper is alike on both sides of it, unlike at the edge of the sheet.
    step = np.median(contrast(paper[near], 5)[outline])
    return float((sharpness - step) * length**0.5)


def _gather(main: _Mark, marks: list[_Mark], labels: np.ndarray) -> np.ndarray:
    """The main mark with the pieces that belong to it: a 5's bar, or the rest of a broken line."""
    strokes = labels == main.label
    pen = stroke_width(strokes[main.box])
    has_room_for_neighbours = not main.is_cut_off and extent(main.box) < 0.75 * max(labels.shape)
    waiting = [m for m in marks if m is not main and m.darkness > 0.4 * main.darkness]
    waiting = [mark for mark in waiting if not _encloses(mark, main, labels)]
    while waiting:
        box = box_of(strokes)
        size = extent(box)
        region = widened(box, size)
        within_reach = set(np.unique(labels[region]).tolist())
        if not (near := [mark for mark in waiting if mark.label in within_reach]):
            break
        distance = ndimage.distance_transform_edt(~strokes[region])
        joined = [
            mark
            for mark in near
            if distance[labels[region] == mark.label].min()
            <= size * _reach(mark, box, pen, has_room_for_neighbours)
        ]
        if not joined:
            break
        more = strokes | np.isin(labels, [mark.label for mark in joined])
        if has_too_much_line(more):
            break
        strokes = more
        waiting = [mark for mark in waiting if mark not in joined]
    return strokes


def _encloses(outer: _Mark, inner: _Mark, labels: np.ndarray) -> bool:
    """As a form's box does."""
    if extent(outer.box) <= extent(inner.box):
        return False
    within = labels[outer.box]
    return inner.label in within[ndimage.binary_fill_holes(within == outer.label)]


def _reach(mark: _Mark, box: Box, pen: float, has_room_for_neighbours: bool) -> float:
    """How far from the strokes so far a mark may lie and be one of them, as a share of `box`."""
    size = extent(box)
    if mark.is_cut_off and has_room_for_neighbours:
        return 0.03
    if extent(mark.box) < max(0.15 * size, 1.5 * pen):  # a speck, or a crumb of a stroke
        return 0.06
    is_beside = mark.box[1].start >= box[1].stop or mark.box[1].stop <= box[1].start
    is_as_tall = mark.height > 0.7 * size
    return 0.2 if is_beside and is_as_tall else 0.4 * max(1, extent(mark.box) / size)
