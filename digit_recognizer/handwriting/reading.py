"""Labels for users' own pictures, with a confidence that means what it says."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL import Image

from ..analysis.evaluation import held_out_temperature
from ..core import Result
from ..core.errors import UserError
from ..core.progress import progress
from ..engine.inference import Predictor
from ..stats.calibration import with_temperature
from .framing import framing_of
from .pictures import open_picture, picture_files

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
    framing = framing_of(task.train_images)
    readings: list[Reading] = []
    with progress("Reading pictures", len(files)) as advance:
        for file in files:
            try:
                picture = open_picture(file)
            except UserError as error:
                readings.append(Reading(str(file), "unreadable", error=str(error)))
            else:
                seen = framing.apply(picture)
                picture.thumbnail((THUMBNAIL, THUMBNAIL))
                status: Literal["ok", "blank"] = "blank" if seen is None else "ok"
                readings.append(Reading(str(file), status, seen=seen, thumbnail=picture))
            advance(1)

    temperature = held_out_temperature(predictor.run, tta=tta)
    if images := {i: r.seen for i, r in enumerate(readings) if r.seen is not None}:
        raw = predictor.probabilities(np.stack(list(images.values())), tta=tta)
        values = task.class_values
        for i, row in zip(images, with_temperature(raw, temperature or 1), strict=True):
            readings[i] = replace(
                readings[i], label=values[row.argmax()], confidence=float(row.max())
            )
    return Readings(tuple(readings), is_calibrated=temperature is not None)
