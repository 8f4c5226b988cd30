"""Labels for users' own pictures, with a confidence that means what it says."""

import math
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL import Image

from ..analysis.suspects import probability_of
from ..core import Result
from ..core.errors import UserError
from ..core.pictures import LONGEST_STORED_SIDE, Images, Packer, Pictures, squares, stored_form
from ..core.progress import progress
from ..engine.inference import Predictor
from ..stats.decisions import likeliest_of
from .framing import StrokeFraming, framing_of
from .ink import find_strokes
from .judge import ROWS, Judge, judge_of
from .layout import Piece, lines_of
from .numbers import Character, Lines, characters_of, doubt_of, judged, number_in, text_of
from .pictures import LONGEST_SIDE, Given, named_pictures, opened
from .sketches import SIDE

THUMBNAIL, LARGE_THUMBNAIL = 112, 240  # of one character, and of several


@dataclass(frozen=True)
class Reading:
    file: str
    status: Literal["ok", "unclear", "not a digit", "blank", "unreadable"]
    label: int | str | None = None
    confidence: float | None = None
    error: str | None = None
    text: str | None = None  # with its leading zeros, its lines, and ? for what was not read
    characters: tuple[Character, ...] = field(default=(), repr=False)
    thumbnail: Image.Image | None = field(default=None, repr=False, compare=False)
    size: tuple[int, int] = field(default=(0, 0), repr=False)  # of the upright picture

    @property
    def probabilities(self) -> np.ndarray | None:
        """Calibrated, in the order of the run's classes, if the picture holds exactly one thing."""
        return self.characters[0].probabilities if len(self.characters) == 1 else None

    @property
    def seen(self) -> np.ndarray | None:
        """What the network saw, as C×H×W. Several characters are in rows, as on a page."""
        if not (images := [character.seen for character in self.characters]):
            return None
        across = math.ceil(max(min(len(images), 6), len(images) ** 0.5))
        images += [0 * images[0]] * (-len(images) % across)
        return np.block([images[i : i + across] for i in range(0, len(images), across)])


@dataclass(frozen=True, repr=False)
class Readings(Result, Sequence[Reading]):
    """One Reading for each file, in order. In a notebook it shows as text and as a figure."""

    readings: tuple[Reading, ...]
    is_calibrated: bool

    def __getitem__(self, index: Any) -> Any:
        return self.readings[index]

    def __len__(self) -> int:
        return len(self.readings)


class Reader:
    """Reads pictures with one run. What it learns of the run, it learns once."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor, self._task = predictor, predictor.run.task
        # --transpose was undone on loading, so the run's images stand upright as pictures do.
        self._framing = None if self._task.train_pictures else framing_of(self._task.train_images)

    @cached_property
    def _judge(self) -> Judge | None:
        """Only a run on handwritten digits has one, and only such a run reads numbers."""
        task, framing = self._task, self._framing
        is_digits = task.classes == tuple("0123456789") and not task.has_tags
        if not is_digits or not isinstance(framing, StrokeFraming):
            return None
        rows = np.random.default_rng(0).permutation(len(task.labels))[:ROWS]
        return judge_of(framing.inks(task.train_images[rows], SIDE), task.labels[rows])

    @cached_property
    def _usual_certainty(self) -> float:
        """Label smoothing lowers it, and so does too little training."""
        _, probabilities = self._predictor.run.held_out()
        return float(np.median(probabilities.max(1))) if len(probabilities) else 1

    def read(self, pictures: Given | Iterable[Given], tta: bool = False) -> Readings:
        """Labels files, folders' pictures and PIL images. An unreadable file is a result."""
        framing, sources = self._framing, named_pictures(pictures)
        enough = LONGEST_SIDE if framing else LONGEST_STORED_SIDE
        pages: list[tuple[Reading, Lines]] = []
        with (
            progress("Reading pictures", len(sources)) as advance,
            tempfile.TemporaryDirectory() as folder,
            (path := Path(folder, "pictures")).open("wb", buffering=0) as stored,
        ):
            pack = Packer(stored)
            for name, source in sources:
                try:
                    picture, shrunk = opened(source, enough)
                except UserError as error:
                    pages.append((Reading(name, "unreadable", error=str(error)), []))
                else:
                    size = round(picture.width * shrunk), round(picture.height * shrunk)
                    if not framing:
                        pack.add(stored_form(picture)[0])
                        seen = squares(Pictures(path, pack.index(-1)), THUMBNAIL)[0]
                        lines: Lines = [[Character((0, 0, *size), seen)]]
                    elif isinstance(framing, StrokeFraming) and not framing.is_framed(picture):
                        lines = self._written(framing, picture, shrunk)
                    else:
                        whole = framing.apply(picture)
                        lines = [] if whole is None else [[Character((0, 0, *size), whole)]]
                    side = LARGE_THUMBNAIL if characters_of(lines)[1:] else THUMBNAIL
                    picture.thumbnail((side, side))
                    pages.append((Reading(name, "blank", thumbnail=picture, size=size), lines))
                advance(1)
            if found := [character for _, lines in pages for character in characters_of(lines)]:
                given = (
                    np.stack([c.seen for c in found]) if framing else Pictures(path, pack.index())
                )
                labelled = iter(self._labelled(found, given, tta))
        readings = []
        for reading, lines in pages:
            lines = [[c if isinstance(c, str) else next(labelled) for c in line] for line in lines]
            readings.append(_finished(reading, lines))
        return Readings(tuple(readings), is_calibrated=self._predictor.run.plan.kind != "all-rows")

    def _written(self, framing: StrokeFraming, picture: Image.Image, shrunk: float) -> Lines:
        judge = self._judge
        if not (traced := find_strokes(picture, many=bool(judge))):
            return []

        if judge:
            lines = lines_of(traced.strokes, partial(_chances, judge, framing))
        else:
            lines = [[Piece(np.argwhere(traced.strokes))]]
        page = [piece for line in lines for piece in line if isinstance(piece, Piece)]

        def character(piece: Piece) -> Character:
            corners = np.array([(piece.left, piece.top), (piece.right, piece.bottom)])
            corners = (traced.corner + traced.scale * corners).clip(0, picture.size) * shrunk
            return Character(
                box=tuple(np.rint(corners).astype(int).ravel().tolist()),
                seen=framing.drawn(piece.strokes),
                status="split" if piece.is_split else "ok",
                doubt=doubt_of(piece, page, traced.clutter),
            )

        return [[p if isinstance(p, str) else character(p) for p in line] for line in lines]

    def _labelled(self, found: list[Character], images: Images, tta: bool) -> list[Character]:
        task, raw = self._task, self._predictor.probabilities(images, tta=tta)
        sure = self._predictor.calibrate(raw, tta)
        decided, values = likeliest_of(task.labels, sure), task.class_values
        labels = task.names(decided).tolist() if task.has_tags else [values[i] for i in decided]
        confidences = probability_of(decided, sure).tolist()
        found = [
            replace(character, label=label, confidence=confidence, probabilities=row)
            for character, label, confidence, row in zip(
                found, labels, confidences, sure, strict=True
            )
        ]
        if self._judge and isinstance(self._framing, StrokeFraming):
            chances = self._judge.chances(self._framing.inks(np.asarray(images), SIDE))
            return list(map(judged, found, raw / self._usual_certainty, chances, strict=True))
        return found


def _chances(judge: Judge, framing: StrokeFraming, strokes: list[np.ndarray]) -> np.ndarray:
    return judge.chances(framing.inks(np.stack(list(map(framing.drawn, strokes))), SIDE))


def _finished(reading: Reading, lines: Lines) -> Reading:
    if not (characters := characters_of(lines)):
        return reading
    reading = replace(reading, characters=tuple(characters), text=text_of(lines))
    if unread := [character for character in characters if character.label is None]:
        others = sum(character.status == "not a digit" for character in unread)
        return replace(reading, status="not a digit" if 2 * others > len(characters) else "unclear")
    label = characters[0].label if len(lines[0]) == len(lines) == 1 else number_in(text_of(lines))
    confidence = math.prod(character.confidence or 0 for character in characters)
    return replace(reading, status="ok", label=label, confidence=confidence)
