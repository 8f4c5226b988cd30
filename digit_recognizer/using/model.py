"""A run that is loaded once, and then predicts as a scikit-learn classifier does."""

import json
import math
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from ..core import Result
from ..core.errors import UserError
from ..datasets.arrays import pixels_of
from ..datasets.in_memory import columns_of
from ..datasets.layout import Expected
from ..datasets.loading import parse_shape
from ..engine.inference import Predictor
from ..stats.calibration import fit_temperature
from ..stats.decisions import likeliest_of

if TYPE_CHECKING:
    from ..handwriting.reading import Reader, Readings
    from .ensemble import Ensemble


def _are_pictures(given: Any) -> bool:
    first = given[0] if isinstance(given, list | tuple) and given else given
    if getattr(given, "ndim", 0) == 1 and len(given):  # a column of paths
        first = next(iter(given))
    return isinstance(first, str | Path | Image.Image)


class Model(Result):
    """Arrays, tensors and DataFrames are taken as the training rows were. PIL images, paths and
    folders are first made to look like those. There is always a row for each image.
    """

    def __init__(self, predictor: Predictor, *, tta: bool = False) -> None:
        self.predictor, self.run, self.tta = predictor, predictor.run, tta
        self.classes_ = np.array(self.run.task.class_values)
        for source, _ in self.run.sources:  # what it lacks is said now
            predictor.learner(source, "cpu")

    @cached_property
    def _reader(self) -> Reader:
        from ..handwriting.reading import Reader

        return Reader(self.predictor)

    def read(self, pictures: Any) -> Readings:
        """All that is known of each picture, as `digits predict` prints it."""
        return self._reader.read(pictures, tta=self.tta)

    def _rows(self, given: Any) -> np.ndarray | Readings:
        task = self.run.task
        if task.train_pictures and not _are_pictures(given):
            given = _as_photos(given)
        if _are_pictures(given):
            readings = self.read(given)
            if errors := [reading.error for reading in readings if reading.error]:
                raise UserError(errors[0])
            return readings
        reading, (channels, height, width) = json.loads(task.reading), task.shape
        values = columns_of("images", given, Expected(label_column=reading.get("label_column")))[0]
        sides = (width, height) if reading.get("transpose") else (height, width)
        flat = (math.prod(task.shape),)
        one = {flat, (channels, *sides), (*sides, channels), sides * (channels == 1)}
        values = values if values.shape[1:] in one - {()} else values[None]
        if values.shape[1:] not in one:
            raise UserError(
                f"images: an array of {'×'.join(map(str, values.shape[1:]))}, but the run takes "
                f"images of {channels}×{height}×{width}. Give other sizes as PIL images or paths."
            )
        as_flat = parse_shape(reading.get("shape")) or (channels, *sides)
        images = pixels_of("images", values, as_flat if values.ndim == 2 else None)
        return images.swapaxes(2, 3).copy() if reading.get("transpose") else images

    def _probabilities(self, images: np.ndarray) -> np.ndarray:
        raw = self.predictor.probabilities(images, tta=self.tta)
        return self.predictor.calibrate(raw, self.tta)

    def predict_proba(self, images: Any) -> np.ndarray:
        """Rows × `classes_`, calibrated. NaN for a picture that holds no class, or several."""
        if isinstance(rows := self._rows(images), np.ndarray):
            return self._probabilities(rows)
        unknown = np.full(len(self.classes_), np.nan)
        found = (None if reading.label is None else reading.probabilities for reading in rows)
        return np.array([unknown if own is None else own for own in found])

    def predict(self, images: Any) -> np.ndarray:
        """Each row's likeliest class, or 0 and 1 for each tag. Of handwriting, the whole number
        that is written, or None.
        """
        labels = self.run.labels
        if labels.ndim == 2:
            return likeliest_of(labels, self.predict_proba(images)).astype(int)
        if isinstance(rows := self._rows(images), np.ndarray):
            return self.classes_[self._probabilities(rows).argmax(1)]
        return np.array([reading.label for reading in rows])

    def module(self) -> Ensemble:
        """All members, their preprocessing and the calibration as one nn.Module, without TTA."""
        from .ensemble import Ensemble

        return Ensemble(
            self.predictor, self.predictor.shares, fit_temperature(*self.run.held_out())
        )


def _as_photos(given: Any) -> list[Image.Image]:
    """One array or several, with the colours first or last."""
    if not isinstance(given, list | tuple):
        values = columns_of("images", given, Expected())[0]
        is_one = values.ndim == 2 or (values.ndim == 3 and 3 in values.shape[::2])
        given = [values] if is_one else values
    photos = [columns_of("images", one, Expected())[0][None] for one in given]
    if not photos or any(photo.ndim < 3 for photo in photos):
        raise UserError("images: give photos as arrays of height × width × 3, PIL images or paths.")
    found = (pixels_of("images", photo, None, is_limited=False)[0] for photo in photos)
    return [Image.fromarray(p.transpose(1, 2, 0) if len(p) == 3 else p[0]) for p in found]
