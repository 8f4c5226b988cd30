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
from ..datasets.picture_file import open_picture
from ..engine.inference import Predictor
from ..stats.decisions import calibrated, likeliest_of
from .framing import framing_of
from .pictures import LONGEST_SIDE, picture_files

THUMBNAIL = 112


@dataclass(frozen=True)
class Reading:
    file: str
    status: Literal["ok", "blank", "unreadable"]
    label: int | str | None = None
    confidence: float | None = None
    error: str | None = None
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


def read_pictures(
    predictor: Predictor, paths: str | Path | Iterable[str | Path], *, tta: bool = False
) -> Readings:
    """Labels files, and the pictures in folders. An unreadable file is a result, not an error."""
    files = picture_files([paths] if isinstance(paths, str | Path) else paths)
    task = predictor.run.task
    # --transpose was undone on loading, so the run's images stand upright as pictures do.
    framing = None if task.train_pictures else framing_of(task.train_images)
    readings: list[Reading] = []
    with (
        progress("Reading pictures", len(files)) as advance,
        tempfile.TemporaryDirectory() as folder,
        (path := Path(folder, "pictures")).open("wb", buffering=0) as stored,
    ):
        pack = Packer(stored)
        for file in files:
            try:
                picture = open_picture(file, LONGEST_SIDE if framing else LONGEST_STORED_SIDE)
            except UserError as error:
                readings.append(Reading(str(file), "unreadable", error=str(error)))
            else:
                if framing:
                    seen = framing.apply(picture)
                else:
                    pack.add(stored_form(picture)[0])
                    seen = squares(Pictures(path, pack.index(-1)), THUMBNAIL)[0]
                picture.thumbnail((THUMBNAIL, THUMBNAIL))
                status: Literal["ok", "blank"] = "blank" if seen is None else "ok"
                readings.append(Reading(str(file), status, seen=seen, thumbnail=picture))
            advance(1)
        if images := {i: r.seen for i, r in enumerate(readings) if r.seen is not None}:
            given = np.stack(list(images.values())) if framing else Pictures(path, pack.index())
            raw = predictor.probabilities(given, tta=tta)

    labels, probabilities = held_out(predictor.run, tta=tta)
    if images:
        sure = calibrated(labels, probabilities)(raw)
        decided, values = likeliest_of(task.labels, sure), task.class_values
        found = task.names(decided).tolist() if task.has_tags else [values[i] for i in decided]
        for i, label, confidence in zip(images, found, probability_of(decided, sure), strict=True):
            readings[i] = replace(readings[i], label=label, confidence=float(confidence))
    return Readings(tuple(readings), is_calibrated=len(labels) > 0)
