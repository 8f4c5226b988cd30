"""Everything that later stages know about the data."""

import hashlib
import io
import re
import zipfile
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import UserError

DEFAULT_HEADER = ("ImageId", "Label")
# A few repeats across a split happen by accident; more than this share means training on the test.
STRAY_OVERLAP = 0.01


def image_keys(images: np.ndarray) -> np.ndarray:
    """A 64-bit digest of each image: equal for identical images, and otherwise as if random."""
    rows = np.ascontiguousarray(images)
    digests = b"".join(hashlib.sha256(row).digest()[:8] for row in rows)
    return np.frombuffer(digests, ">u8").astype(np.uint64)


@dataclass(frozen=True, eq=False, repr=False)
class Competition:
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

    @property
    def shape(self) -> tuple[int, ...]:
        return self.train_images.shape[1:]

    @cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256(repr((self.train_images.shape, self.classes)).encode())
        for array in (self.train_images, self.labels.astype("<i8"), self.test_images):
            digest.update(np.ascontiguousarray(array).reshape(-1).data)
        return digest.hexdigest()[:16]

    @cached_property
    def brightest(self) -> int:
        return int(self.train_images.max())

    @cached_property
    def train_keys(self) -> np.ndarray:
        return image_keys(self.train_images)

    @cached_property
    def overlap(self) -> int:
        """How many test images are also training images."""
        return int(np.isin(image_keys(self.test_images), self.train_keys).sum())

    @property
    def trains_on_test(self) -> bool:
        return self.overlap > max(2, STRAY_OVERLAP * len(self.test_images))

    def require_honest_test(self) -> None:
        if not len(self.test_images):
            raise UserError(
                f"{self.source}: there were no test rows when it was read. "
                "Put test.csv beside the training file, give their folder as --data, and train."
            )
        if self.trains_on_test:
            raise UserError(
                f"{self.source}: {self.overlap:,} of the {len(self.test_images):,} test images are "
                "also training images, so a submission would be scored on memory. Train on the "
                "competition's own training file (`digits train-cv` still works on this one)."
            )

    @property
    def class_values(self) -> list[int] | list[str]:
        """The classes for JSON and Python: numbers if all of them are, or else text."""
        numeric = all(re.fullmatch(r"0|-?[1-9][0-9]*", name) for name in self.classes)
        return [int(name) for name in self.classes] if numeric else list(self.classes)

    def names(self, labels: np.ndarray) -> np.ndarray:
        return np.array(self.classes)[labels]

    def to_bytes(self) -> bytes:
        """An .npz archive. It is zipped here, as NumPy's own level is four times slower."""
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for field in fields(self):
                if (value := getattr(self, field.name)) is not None:
                    with archive.open(f"{field.name}.npy", "w", force_zip64=True) as entry:
                        np.save(entry, value, allow_pickle=False)
        return content.getvalue()

    @classmethod
    def from_file(cls, path: Path) -> "Competition":
        with np.load(path, allow_pickle=False) as archive:
            stored: dict[str, Any] = dict(archive)
        for name in ("classes", "header"):
            stored[name] = tuple(stored[name].tolist())
        for name in ("source", "stamp", "reading"):
            stored[name] = str(stored[name])
        return cls(**stored)

    def __repr__(self) -> str:
        listed = ", ".join(self.classes[:12]) + (", …" if len(self.classes) > 12 else "")
        return (
            f"{self.source}: {len(self.labels):,} training and {len(self.test_images):,} test "
            f"images of {'×'.join(map(str, self.shape))}, {len(self.classes)} classes ({listed})"
            + ("" if self.answers is None else ", with an answer key")
        )
