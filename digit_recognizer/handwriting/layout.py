"""From all the ink on a page to its lines, and to the characters of each line.

A digit may be in several pieces, and one piece may hold several digits. So pieces are cut where
they may be too many, and of all ways to group the parts, the one most like digits is taken.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import ndimage

from .filters import highest_near
from .judge import OTHER, TOUCHING
from .strokes import CORNERS_TOO, has_too_much_line, stroke_width

Chances = Callable[[list[np.ndarray]], np.ndarray]  # the judge's, for each of some strokes

# What a reading pays, beside the logarithms of its characters' chances.
_CHARACTER, _CUT, _OVERLAP, _GAP, _TOO_SMALL, _DROPPED = 0.5, 0.5, 3.0, 6.0, 10.0, 8.0
_OTHER_WEIGHT, _LEAST_CHANCE = 0.2, 1e-3


@dataclass(eq=False)
class Piece:
    points: np.ndarray  # the row and the column of each of its pixels
    whole: Piece | None = None  # that it was cut from

    def __post_init__(self) -> None:
        self.top, self.left = self.points.min(0).tolist()
        self.bottom, self.right = (self.points.max(0) + 1).tolist()
        self.height, self.width = self.bottom - self.top, self.right - self.left
        self.y, self.x = (self.top + self.bottom) / 2, (self.left + self.right) / 2

    @cached_property
    def strokes(self) -> np.ndarray:
        strokes = np.zeros((self.height, self.width), bool)
        strokes[*(self.points - (self.top, self.left)).T] = True
        return strokes

    @property
    def is_split(self) -> bool:
        return self.whole is not None and len(self.points) < len(self.whole.points)

    def gap_to(self, other: Piece) -> float:
        """Between the two boxes."""
        across = max(self.left - other.right, other.left - self.right, 0)
        return float(np.hypot(across, max(self.top - other.bottom, other.top - self.bottom, 0)))


def lines_of(strokes: np.ndarray, chances: Chances) -> list[list[Piece | str]]:
    """In the order of reading. Between characters there may be a space, a point or a dash."""
    pen = stroke_width(strokes)
    # A break that is finer than the pen is only the pen skipping.
    labels, _ = ndimage.label(highest_near(strokes, 3), CORNERS_TOO)
    pixels = ndimage.value_indices(labels * strokes, ignore_value=0).values()
    pieces = [Piece(np.transpose(indices)) for indices in pixels]
    if len(pieces) > 1 and _is_one_thing(strokes, pieces, chances):
        return [[_joined(pieces)]]
    return [_line(line, pen, chances) for line in _by_line(pieces)]


def _is_one_thing(strokes: np.ndarray, pieces: list[Piece], chances: Chances) -> bool:
    """An 8 of two rings looks like two lines, and an H with a loose bar like 11."""
    height, width = strokes.shape
    if width > 1.5 * height:
        return False

    def is_within(share: float) -> bool:
        return ndimage.label(highest_near(strokes, int(share * height)))[1] == 1

    # From afar, a page of small digits may look like anything.
    is_page = max(max(piece.height, piece.width) for piece in pieces) < 0.47 * height
    if is_page and (has_too_much_line(strokes) or not is_within(0.08)):
        return False
    (found,) = chances([strokes])
    is_abreast = sum(piece.height > 0.75 * height for piece in pieces) > 1
    if found[:OTHER].sum() > 0.3 and not is_abreast:
        return is_within(0.4 if min(p.height for p in pieces) < 0.3 * height else 0.12)
    return found[OTHER] > 0.9 and is_within(0.08)


def _joined(pieces: list[Piece]) -> Piece:
    whole = next((piece.whole for piece in pieces if piece.whole), None)
    return Piece(np.concatenate([piece.points for piece in pieces]), whole)


def _usual_height(pieces: list[Piece]) -> float:
    heights = [piece.height for piece in pieces]
    return float(np.quantile(np.repeat(heights, heights), 0.6))


def _by_line(pieces: list[Piece]) -> list[list[Piece]]:
    """Each tall piece is on the line of its nearest neighbours, so a line may slope or sag."""
    least = 0.55 * _usual_height(pieces)
    tall = [piece for piece in pieces if piece.height >= least]
    line_of = {piece: i for i, piece in enumerate(tall)}
    for piece in tall:
        level = [p for p in tall if abs(p.y - piece.y) < 0.55 * max(p.height, piece.height)]
        for side in ([p for p in level if p.x < piece.x], [p for p in level if p.x > piece.x]):
            old, new = line_of[min(side, key=piece.gap_to, default=piece)], line_of[piece]
            line_of = {p: new if line == old else line for p, line in line_of.items()}
    lines: dict[int, list[Piece]] = {}
    for piece in pieces:
        nearest = piece if piece in line_of else min(tall, key=piece.gap_to)
        lines.setdefault(line_of[nearest], []).append(piece)
    return sorted(lines.values(), key=lambda line: np.mean([piece.y for piece in line]))


def _line(pieces: list[Piece], pen: float, chances: Chances) -> list[Piece | str]:
    height = _usual_height(pieces)
    tall = [piece for piece in pieces if piece.height >= 0.55 * height]
    underlines = [p for p in pieces if p.width > 1.5 * height and p.y > max(t.y for t in tall)]
    pieces = [piece for piece in pieces if piece in tall or piece not in underlines]
    signs = {
        p: sign for p in pieces if len(p.points) > pen**2 and (sign := _sign(p, tall, height, pen))
    }
    crumbs = [p for p in pieces if p not in signs and max(p.height, p.width) < 0.25 * height]
    owners = {piece: [piece] for piece in pieces if piece not in signs and piece not in crumbs}
    for crumb in crumbs:
        if crumb.gap_to(nearest := min(owners, key=crumb.gap_to)) < 0.12 * height:
            owners[nearest].append(crumb)
    parts, wholes = [], [_joined(owned) for owned in owners.values()]
    for whole, found in zip(wholes, chances([whole.strokes for whole in wholes]), strict=True):
        # A w or an m would make good 1s. Among other characters, that is the smaller risk.
        is_several = found[TOUCHING] > (0.05 if len(tall) > 1 else 2) * (1 - found[TOUCHING])
        is_several |= whole.width > (1.3 if len(tall) > 1 else 2) * whole.height
        parts += _slices(whole) if is_several and whole.height > height / 2 else [whole]
    characters = _grouped(sorted(parts, key=lambda p: p.points[:, 1].mean()), height, chances)
    placed: list[tuple[float, Piece | str]] = [(piece.x, piece) for piece in characters]
    placed += [(piece.x, sign) for piece, sign in signs.items()]
    steps = [after.x - before.x for before, after in pairwise(characters)]
    for before, after in pairwise(characters):
        is_wide = after.x - before.x > 1.8 * np.quantile(steps, 0.25) or len(steps) == 1
        is_bare = not any(before.x < sign.x < after.x for sign in signs)
        if is_wide and is_bare and after.left - before.right > (0.7 if steps[1:] else 2) * height:
            placed.append((before.right, " "))
    return [item for _, item in sorted(placed, key=lambda pair: pair[0])]


def _sign(piece: Piece, tall: list[Piece], height: float, pen: float) -> str | None:
    """A point (or comma) between two characters, or a dash before one."""
    if piece.height > 0.4 * height or not any(other.x > piece.x for other in tall):
        return None
    nearest = min(tall, key=piece.gap_to)
    level = (piece.y - nearest.top) / nearest.height
    is_loose_end = np.hypot(*(nearest.points - (piece.y, piece.x)).T).min() < 0.15 * height
    if is_loose_end or nearest.left - pen < piece.x < nearest.x + nearest.width / 4:
        return None
    if piece.width > max(2.5 * piece.height, 0.25 * height):
        return "-" if 0.3 < level < 0.75 and piece.gap_to(nearest) > 0.1 * height else None
    is_between = any(other.x < piece.x for other in tall)
    return "." if is_between and 0.75 < level < 1.25 and piece.width < 0.3 * height else None


def _slices(piece: Piece) -> list[Piece]:
    """Cut from top to bottom, along the paths that cross the least ink."""
    middle, columns = piece.height // 2, np.arange(piece.width)
    costs, moves = np.zeros(piece.width), []
    for half in (piece.strokes[:middle], piece.strokes[middle:][::-1]):
        cost, steps = np.zeros(piece.width + 2), []
        cost[[0, -1]] = np.inf
        for row in half:
            ways = np.array([cost[:-2] + 0.06, cost[1:-1], cost[2:] + 0.06])
            steps.append(ways.argmin(0) - 1)
            cost[1:-1] = ways.min(0) + row
        costs += cost[1:-1]
        moves.append(steps[::-1])
    starts: list[int] = []
    for column in columns[np.argsort(costs, kind="stable")].tolist():
        if all(abs(column - other) > 0.13 * piece.height for other in [0, piece.width, *starts]):
            starts.append(column)
    paths = [[np.array(starts, int)], [np.array(starts, int)]]
    for path, steps in zip(paths, moves, strict=True):
        for step in steps[:-1]:
            path.append(path[-1] + step[path[-1]])
    cuts = np.array(paths[0][::-1] + paths[1])[piece.points[:, 0] - piece.top]
    slices = (cuts < piece.points[:, 1:] - piece.left).sum(1)
    return [Piece(piece.points[slices == i], piece) for i in np.unique(slices)]


def _parting(run: Piece, rest: list[Piece]) -> float:
    """The cost of ending a character with `run`."""
    if run.whole and any(part.whole is run.whole for part in rest):
        return _CUT
    shared = min(run.right, rest[0].right) - max(run.left, rest[0].left) if rest else 0
    return _OVERLAP * (shared > 0.6 * min(run.width, rest[0].width)) if rest else 0


def _grouped(parts: list[Piece], height: float, chances: Chances) -> list[Piece]:
    """The cheapest way to make characters of runs of `parts`."""
    runs: dict[tuple[int, int], tuple[Piece, float]] = {}
    for start, first in enumerate(parts):
        run, gaps = first, 0.0
        for end, part in enumerate(parts[start:], start + 1):
            if part is not first:
                gaps, run = gaps + run.gap_to(part) / height, _joined([run, part])
            is_whole = part.whole and len(run.points) == len(part.whole.points)
            if part is first or is_whole or (run.width < 1.5 * height and gaps < 0.45):
                smallness = max(0.65 - run.height / height, 0)
                cost = _CHARACTER + _TOO_SMALL * smallness + _GAP * gaps
                runs[start, end] = run, cost + _parting(run, parts[end : end + 2])
            elif not part.whole or part.whole is not first.whole:
                break
    found = chances([run.strokes for run, _ in runs.values()])
    # Each character of a row pays, so one long thing that is no digit must pay as much.
    lengths = np.array([max(1, run.width / height) for run, _ in runs.values()])
    unread = (_OTHER_WEIGHT * found[:, OTHER] + _LEAST_CHANCE) ** lengths
    likeness = found[:, :OTHER].max(1) + unread
    best: dict[int, tuple[float, list[Piece]]] = {0: (0, [])}
    for ((start, end), (run, cost)), like in zip(runs.items(), likeness, strict=True):
        so_far, characters = best[start]
        ways = [(so_far + cost - np.log(like), [*characters, run])]
        if end == start + 1 and run.height < 0.5 * height and not run.whole:
            ways.append((so_far + _DROPPED * max(run.height, run.width) / height, characters))
        best[end] = min(*ways, best.get(end, (np.inf, [])), key=lambda way: way[0])
    return best[len(parts)][1]
