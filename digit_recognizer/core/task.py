"""Everything that later stages know about the data."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from . import Result
from .pictures import Pictures, keys_of

IN_MEMORY = "(arrays)"  # the source of data that came from no file
DEFAULT_HEADER = ("ImageId", "Label")
MOST_INK_IN_PATCHES = 0.08  # thick digits have 0.04; grey photos 0.13, and clothes over 0.2


def digest(*parts: object) -> str:
    """Of arrays' content, and of other values as they print."""
    found = hashlib.sha256()
    for part in parts:
        is_array = isinstance(part, np.ndarray)
        found.update(np.ravel(np.asarray(part)).data if is_array else repr(part).encode())
    return found.hexdigest()[:16]


def label_names(classes: Sequence[str], labels: np.ndarray) -> np.ndarray:
    """Each row's class as text, or its tags with spaces between."""
    names = np.array(classes)
    return (
        names[labels] if labels.ndim == 1 else np.array([" ".join(names[r]) for r in labels], str)
    )


def strata_of(labels: np.ndarray) -> np.ndarray:
    """One class for each row, to deal folds by: of tags, its rarest."""
    if labels.ndim == 1:
        return labels
    return np.where(labels, labels.sum(0), len(labels) + 1).argmin(1)


@dataclass(frozen=True, eq=False, repr=False)
class Task(Result):
    train_images: np.ndarray  # uint8, N×C×H×W; thumbnails, where there are `train_pictures`
    labels: np.ndarray  # positions in `classes`; or, where those are tags, N×tags of booleans
    classes: tuple[str, ...]
    test_images: np.ndarray  # has no rows where there is no test file
    test_ids: np.ndarray  # text
    header: tuple[str, ...] = DEFAULT_HEADER
    answers: np.ndarray | None = None  # the test rows' labels as text, or tags: never chosen by
    source: str = ""  # a path, or the name of practice data
    stamp: str = ""  # sizes and times of the source's files, to notice a change without reading
    reading: str = "{}"  # the options that the source was read with, as JSON
    group_by: str = ""  # the column that names each row's writer or patient
    train_groups: np.ndarray | None = None  # its cells
    test_groups: np.ndarray | None = None
    form_note: str = ""  # what was made up for the submission, for want of a sample
    metric: str = "accuracy"
    form: str = "label"  # of the sample submission: see datasets/forms.py
    train_pictures: Pictures | None = None  # where they are too large to hold in memory
    test_pictures: Pictures | None = None
    train_ids: np.ndarray | None = None  # where the images came as picture files
    row_ids: np.ndarray | None = None  # of a pixel table, unless they count its rows from 1
    corrected: np.ndarray | None = None  # labels that train in place of `labels`, which score
    test_images_known: int = 0  # how many its training file holds, in rows that were taken out

    @property
    def ids(self) -> np.ndarray:
        """Of the training rows."""
        own = self.row_ids if self.train_ids is None else self.train_ids
        return np.arange(1, len(self.labels) + 1).astype(str) if own is None else own

    @property
    def has_own_ids(self) -> bool:
        return self.train_ids is not None or self.row_ids is not None

    def with_rows(self, rows: np.ndarray) -> Task:
        """These training rows, which keep their ids."""
        names = "train_images train_pictures labels corrected train_groups train_ids row_ids"
        task = self if self.has_own_ids else replace(self, row_ids=self.ids)
        own = {name: value for name in names.split() if (value := getattr(task, name)) is not None}
        return replace(task, **{name: value[rows] for name, value in own.items()})

    @property
    def shape(self) -> tuple[int, ...]:
        return self.train_images.shape[1:]

    @cached_property
    def fingerprint(self) -> str:
        """All the content in one, for people to tell data sets apart."""
        form = self.train_images.shape, self.classes
        return digest(form, self.train_images, self.labels.astype("<i8"), self.test_images)

    @cached_property
    def images_digest(self) -> str:
        pictures = [self.train_pictures.keys] if self.train_pictures else []
        return digest(self.train_images.shape, self.train_images, *pictures)

    @cached_property
    def test_digest(self) -> str:
        pictures = [self.test_pictures.keys] if self.test_pictures else []
        return digest(self.test_images.shape, self.test_images, *pictures)

    @cached_property
    def digests(self) -> dict[str, str]:
        """All that shapes a training. The test images do not."""
        return {
            "images": self.images_digest,
            "labels": digest(self.classes, self.labels.astype("<i8")),
            "groups": "" if self.train_groups is None else digest(self.train_groups.tolist()),
        }

    @cached_property
    def train_keys(self) -> np.ndarray:
        return keys_of(self.train_images)

    @property
    def class_values(self) -> list[int] | list[str]:
        """The classes for JSON and Python: numbers if all of them are, or else text."""
        numeric = all(re.fullmatch(r"0|-?[1-9][0-9]*", name) for name in self.classes)
        return [int(name) for name in self.classes] if numeric else list(self.classes)

    def names(self, labels: np.ndarray) -> np.ndarray:
        return label_names(self.classes, labels)

    @property
    def has_tags(self) -> bool:
        return self.labels.ndim == 2

    @property
    def train_source(self) -> Pictures | np.ndarray:
        """The training images at the best resolution that is kept."""
        return self.train_pictures or self.train_images

    @property
    def test_source(self) -> Pictures | np.ndarray:
        return self.test_pictures or self.test_images

    @cached_property
    def is_photographic(self) -> bool:
        """Large pictures, or small ones in colour that fill their frame: what backbones know."""
        if self.train_pictures:
            return True
        sample = self.train_images[:: len(self.labels) // 200 + 1]
        if self.shape[0] != 3 or min(self.shape[1:]) < 32:
            return False
        colour, border = np.ptp(sample, axis=1).mean(), np.ptp(sample[:, :, 0], axis=2).mean()
        neighbours = np.abs(np.diff(sample.astype(np.int16), axis=3)).mean()
        return bool(colour > 5 and border > 20 and neighbours < 0.5 * sample.std())

    @cached_property
    def is_drawn(self) -> bool:
        """Thin strokes on a plain ground: little ink is in patches a fifth of the image wide."""
        sample = self.train_images[:: len(self.labels) // 300 + 1].astype(np.float32)
        ground = np.median(sample[:, :, [0, 0, -1, -1], [0, -1, 0, -1]], 2)
        ink = np.abs(sample - ground[:, :, None, None]).max(1)
        ink = in_patches = ink > ink.max((1, 2), keepdims=True) / 4  # shaded paper is fainter
        side = min(self.shape[1:])
        for axis in (1, 2):
            patch = min(side, max(3, round(side / 5) | 1))
            in_patches = sliding_window_view(in_patches, patch, axis).min(-1)
        return bool(in_patches.sum() <= MOST_INK_IN_PATCHES * ink.sum() and ink.mean() < 0.45)
