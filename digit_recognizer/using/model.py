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
from ..core.progress import note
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

OPPOSITE = 200  # grey levels between dark paper and light


def _are_pictures(given: Any) -> bool:
    is_a_list = isinstance(given, list | tuple) or getattr(given, "ndim", 0) == 1
    items = given if is_a_list and len(given) else [given]
    return all(isinstance(item, str | Path | Image.Image) for item in items)


class Model(Result):
    """Arrays, tensors and DataFrames are taken as the training rows were. PIL images, paths and
    folders are first made to look like those. There is always a row for each image.
    """

    def __init__(self, predictor: Predictor, *, tta: bool = False) -> None:
        self.predictor, self.run, self.tta = predictor, predictor.run, tta
        self.classes_ = np.array(self.run.task.class_values)
        if set(self.run.classes) == {"False", "True"}:
            self.classes_ = self.classes_ == "True"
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
        return self._like_the_training_rows(self._upright(given))

    def _upright(self, given: Any) -> np.ndarray:
        """As in the run's `task`; or else as they were before it read them."""
        reading, (channels, *sides) = json.loads(self.run.task.reading), self.run.task.shape
        values = columns_of("images", given, Expected(label_column=reading.get("label_column")))[0]
        own, is_turned = (channels, *sides), reading.get("transpose")
        stored = sides[::-1] if is_turned else sides
        forms = {own, (math.prod(own),), (*stored, channels), (channels, *stored)}
        forms |= {tuple(stored)} if channels == 1 else set()
        values = values if values.shape[1:] in forms else values[None]
        if values.shape[1:] not in forms:
            raise UserError(
                f"images: an array of {'×'.join(map(str, values.shape[1:]))}, but the run takes "
                f"images of {'×'.join(map(str, own))}. Give other sizes as PIL images or paths."
            )
        as_flat = parse_shape(reading.get("shape")) or (channels, *stored)
        images = pixels_of("images", values, as_flat if values.ndim == 2 else None)
        if 0 < values.max() <= 1.001 and self._usual[1] < 128:  # some data sets end at 16
            images = np.rint(images * (self._usual[1] / 255)).astype(np.uint8)
        return images.swapaxes(2, 3).copy() if is_turned and values.shape[1:] != own else images

    @cached_property
    def _usual(self) -> tuple[float, int]:
        """The training images' median pixel, and their brightest."""
        sample = self.run.task.train_images[:: len(self.run.labels) // 500 + 1]
        return float(np.median(sample)), int(sample.max())

    def _like_the_training_rows(self, images: np.ndarray) -> np.ndarray:
        if abs(np.median(images[:100]) - self._usual[0]) < OPPOSITE or not self.run.task.is_drawn:
            return images
        note("These images are negatives of the training images, and so are inverted first.")
        return 255 - images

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
        found = [reading.label for reading in rows]
        is_a_class = set(found) <= set(self.classes_.tolist())
        return np.array(found, None if is_a_class else object)  # or 7 might become "7" or 7.0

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
