"""Everything that later stages know about the data."""

import hashlib
import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from . import Result
from .metric import ACCURACY

DEFAULT_HEADER = ("ImageId", "Label")


def digest(*parts: object) -> str:
    """Of arrays' content, and of other values as they print."""
    found = hashlib.sha256()
    for part in parts:
        is_array = isinstance(part, np.ndarray)
        found.update(np.ravel(np.asarray(part)).data if is_array else repr(part).encode())
    return found.hexdigest()[:16]


def image_keys(images: np.ndarray) -> np.ndarray:
    """A 64-bit digest of each image: equal for identical images, and otherwise as if random."""
    digests = b"".join(hashlib.sha256(row).digest()[:8] for row in np.ascontiguousarray(images))
    return np.frombuffer(digests, ">u8").astype(np.uint64)


@dataclass(frozen=True, eq=False, repr=False)
class Task(Result):
    train_images: np.ndarray  # uint8, N×C×H×W
    labels: np.ndarray  # positions in `classes`
    classes: tuple[str, ...]
    test_images: np.ndarray  # has no rows where there is no test file
    test_ids: np.ndarray  # text
    header: tuple[str, ...] = DEFAULT_HEADER
    answers: np.ndarray | None = None  # the test rows' labels as text: reported, never chosen by
    source: str = ""  # a path, or the name of practice data
    stamp: str = ""  # sizes and times of the source's files, to notice a change without reading
    reading: str = "{}"  # the options that the source was read with, as JSON
    group_by: str = ""  # the column that names each row's writer or patient
    train_groups: np.ndarray | None = None  # its cells
    test_groups: np.ndarray | None = None
    form_note: str = ""  # what was made up for the submission, for want of a sample
    metric = ACCURACY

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
        return digest(self.train_images.shape, self.train_images)

    @cached_property
    def test_digest(self) -> str:
        return digest(self.test_images.shape, self.test_images)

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
        return image_keys(self.train_images)

    @property
    def class_values(self) -> list[int] | list[str]:
        """The classes for JSON and Python: numbers if all of them are, or else text."""
        numeric = all(re.fullmatch(r"0|-?[1-9][0-9]*", name) for name in self.classes)
        return [int(name) for name in self.classes] if numeric else list(self.classes)

    def names(self, labels: np.ndarray) -> np.ndarray:
        return np.array(self.classes)[labels]
