"""Labels for users' own pictures, with a confidence that means what it says."""

import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL import Image

from ..analysis.evaluation import held_out
from ..analysis.suspects import probability_of
from ..core import Result
from ..core.errors import UserError
from ..core.pictures import LONGEST_STORED_SIDE, Packer, Pictures, squares, stored_form
from ..core.progress import progress
from ..engine.inference import Predictor
from ..stats.decisions import Rule, calibrated, likeliest_of
from .framing import framing_of
from .pictures import LONGEST_SIDE, Given, named_pictures, opened

THUMBNAIL = 112


@dataclass(frozen=True)
class Reading:
    file: str
    status: Literal["ok", "blank", "unreadable"]
    label: int | str | None = None
    confidence: float | None = None
    error: str | None = None
    # Calibrated, in the order of the run's classes, if the picture holds exactly one thing.
    probabilities: np.ndarray | None = field(default=None, repr=False, compare=False)
    seen: np.ndarray | None = field(default=None, repr=False, compare=False)  # by the network
    thumbnail: Image.Image | None = field(default=None, repr=False, compare=False)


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
        self._rules: dict[bool, Rule] = {}

    def read(self, pictures: Given | Iterable[Given], tta: bool = False) -> Readings:
        """Labels files, folders' pictures and PIL images. An unreadable file is a result."""
        task, framing, sources = self._task, self._framing, named_pictures(pictures)
        readings: list[Reading] = []
        with (
            progress("Reading pictures", len(sources)) as advance,
            tempfile.TemporaryDirectory() as folder,
            (path := Path(folder, "pictures")).open("wb", buffering=0) as stored,
        ):
            pack = Packer(stored)
            for name, source in sources:
                try:
                    picture = opened(source, LONGEST_SIDE if framing else LONGEST_STORED_SIDE)
                except UserError as error:
                    readings.append(Reading(name, "unreadable", error=str(error)))
                else:
                    if framing:
                        seen = framing.apply(picture)
                    else:
                        pack.add(stored_form(picture)[0])
                        seen = squares(Pictures(path, pack.index(-1)), THUMBNAIL)[0]
                    picture.thumbnail((THUMBNAIL, THUMBNAIL))
                    status: Literal["ok", "blank"] = "blank" if seen is None else "ok"
                    readings.append(Reading(name, status, seen=seen, thumbnail=picture))
                advance(1)
            if images := {i: r.seen for i, r in enumerate(readings) if r.seen is not None}:
                given = np.stack(list(images.values())) if framing else Pictures(path, pack.index())
                raw = self._predictor.probabilities(given, tta=tta)

        if images:
            if tta not in self._rules:
                self._rules[tta] = calibrated(*held_out(self._predictor.run, tta=tta))
            sure = self._rules[tta](raw)
            decided, values = likeliest_of(task.labels, sure), task.class_values
            found = task.names(decided).tolist() if task.has_tags else [values[i] for i in decided]
            confidences = probability_of(decided, sure).tolist()
            for i, label, confidence, row in zip(images, found, confidences, sure, strict=True):
                readings[i] = replace(
                    readings[i], label=label, confidence=confidence, probabilities=row
                )
        return Readings(tuple(readings), is_calibrated=self._predictor.run.plan.kind != "all-rows")


def read_pictures(
    predictor: Predictor, paths: Given | Iterable[Given], *, tta: bool = False
) -> Readings:
    return Reader(predictor).read(paths, tta)
