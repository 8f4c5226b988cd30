"""Reading the characters of a page as digits, and the digits as numbers."""

import math
import re
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from .judge import OTHER, TOUCHING
from .layout import Piece
from .strokes import line_length

# The odds of being a digit, under which a character is turned away. They are set so that about
# one real digit in 300 is.
_LEAST_ODDS = 0.06
_TEMPERATURE = 1.75  # the two opinions often err together, so their product is too sure
_CUT_WELL = 0.9  # a cut in the wrong place may leave a flawless, other digit


@dataclass(frozen=True)
class Character:
    box: tuple[int, int, int, int]  # left, top, right and bottom, in the upright picture's pixels
    seen: np.ndarray = field(repr=False, compare=False)  # by the network
    status: Literal["ok", "split", "touching", "not a digit"] = "ok"
    label: int | str | None = None
    confidence: float | None = None
    probabilities: np.ndarray | None = field(default=None, repr=False, compare=False)
    # By how much its odds of being a digit are divided. None if its pixels are as they came.
    doubt: float | None = field(default=None, repr=False)


Lines = list[list[Character | str]]  # the text is spaces, points and dashes


def doubt_of(piece: Piece, page: list[Piece], clutter: float) -> float:
    """From what the small image no longer shows."""
    too_long = max(line_length(piece.strokes) - 3.8, 0)  # as a doodle's line is
    # Any photo has some shape that is like a digit, but seldom a row of them.
    not_paper = min(max(clutter - 0.03, 0), 0.11) / len(page) ** 2
    # A tangle can be cut into digits of a kind. That is all the likelier if nothing else is there.
    is_tangle = piece.is_split and all(other.whole is piece.whole for other in page)
    return math.exp(min(5 * too_long + 70 * not_paper + 4.5 * is_tangle, 50))


def judged(character: Character, shares: np.ndarray, chances: np.ndarray) -> Character:
    """With both opinions: the network's, as shares of its usual certainty, and the judge's.

    An image that was not redrawn is like the run's own rows, so the network's label stands.
    """
    # The floor lets the judge overrule a network that is sure of what it never saw.
    both = np.maximum(shares, 0.017) ** 1.5 * chances[:OTHER].astype(float) + 1e-30
    odds = both.sum() / (chances[OTHER:].sum() + 1e-12) / _LEAST_ODDS / (character.doubt or 1)
    if character.doubt:
        sure = both ** (1 / _TEMPERATURE)
        sure /= sure.sum()
        cut_well = _CUT_WELL if character.status == "split" else 1
        confidence = float(sure.max() * odds / (1 + odds) * cut_well)
        character = replace(
            character, label=int(sure.argmax()), confidence=confidence, probabilities=sure
        )
    if odds >= 1:
        return character
    if chances[TOUCHING] > chances[OTHER]:
        return replace(character, status="touching", label=None, confidence=None)
    return replace(character, status="not a digit", label=None, confidence=None)


def characters_of(lines: Lines) -> list[Character]:
    return [item for line in lines for item in line if isinstance(item, Character)]


def number_in(text: str) -> int | str:
    """The text itself, unless it is one whole number."""
    return int(text) if re.fullmatch("-?[0-9]+", text) else text


def text_of(lines: Lines) -> str:
    """A question mark stands for each character that was not read."""
    return "\n".join("".join(map(_written, line)) for line in lines)


def _written(item: Character | str) -> str:
    if isinstance(item, str):
        return item
    return "?" if item.label is None else str(item.label)
