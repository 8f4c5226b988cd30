"""Labels for users' own pictures, with a confidence that means what it says."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from PIL import Image

from ..datasets.framing import framing_of
from ..datasets.pictures import open_picture, picture_files
from ..errors import UserError
from ..reporting import handwriting as reporting
from ..reporting.progress import progress
from ..stats.calibration import fit_temperature, with_temperature
from .inference import Predictor
from .store import Run

if TYPE_CHECKING:
    from matplotlib.figure import Figure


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
class Readings(Sequence[Reading]):
    """One Reading for each file, in order. In a notebook it shows as text and as a figure."""

    readings: tuple[Reading, ...]
    is_calibrated: bool

    def __getitem__(self, index: Any) -> Any:
        return self.readings[index]

    def __len__(self) -> int:
        return len(self.readings)

    def figure(self) -> Figure:
        return reporting.readings_figure(self)

    def __repr__(self) -> str:
        return reporting.describe_readings(self)

    def _repr_html_(self) -> str:
        return reporting.readings_html(self)


def read_pictures(
    predictor: Predictor, paths: str | Path | Iterable[str | Path], *, tta: bool = False
) -> Readings:
    """Labels files, and the pictures in folders. An unreadable file is a result, not an error."""
    files = picture_files([paths] if isinstance(paths, str | Path) else paths)
    competition = predictor.run.competition
    # --transpose was undone on loading, so the run's images stand upright as pictures do.
    framing = framing_of(competition.train_images)
    readings: list[Reading] = []
    with progress("Reading pictures", len(files)) as advance:
        for file in files:
            try:
                picture = open_picture(file)
            except UserError as error:
                readings.append(Reading(str(file), "unreadable", error=str(error)))
            else:
                seen = framing.apply(picture)
                picture.thumbnail((reporting.THUMBNAIL, reporting.THUMBNAIL))
                status: Literal["ok", "blank"] = "blank" if seen is None else "ok"
                readings.append(Reading(str(file), status, seen=seen, thumbnail=picture))
            advance(1)

    temperature = held_out_temperature(predictor.run, tta=tta)
    if images := {i: r.seen for i, r in enumerate(readings) if r.seen is not None}:
        raw = predictor.probabilities(np.stack(list(images.values())), tta=tta)
        values = competition.class_values
        for i, row in zip(images, with_temperature(raw, temperature or 1), strict=True):
            readings[i] = replace(
                readings[i], label=values[row.argmax()], confidence=float(row.max())
            )
    return Readings(tuple(readings), is_calibrated=temperature is not None)


def held_out_temperature(run: Run, *, tta: bool = False) -> float | None:
    """None for a run that trained on all rows, and so has nothing to calibrate on."""
    if run.plan.kind == "all-rows":
        return None
    if run.plan.kind == "cv":
        return fit_temperature(run.labels, run.oof_by_seed(tta=tta).mean(0))
    held_out = [member.oof_tta if tta else member.oof for member in run.members.values()]
    return fit_temperature(run.labels[run.folds == 0], np.mean(held_out, 0))
