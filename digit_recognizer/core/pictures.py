"""Photos on disk, indexed by row as an array is: JPEG files laid end to end in one file."""

import hashlib
import io
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from .errors import UserError

if TYPE_CHECKING:
    from PIL.Image import Image

STORED_SIDE, LONGEST_STORED_SIDE = 320, 640
THUMBNAIL_SIDE = 32
_FILE_STEP = 2**48


@dataclass(frozen=True, eq=False)
class Pictures:
    path: Path
    index: np.ndarray  # uint64, a row a picture: where it starts, its length, and its digest
    later_paths: tuple[Path, ...] = ()  # of joined ones, whose starts count on in _FILE_STEPs

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, rows: np.ndarray | slice) -> Pictures:
        return replace(self, index=self.index[rows])

    @property
    def keys(self) -> np.ndarray:
        return self.index[:, 2]

    def opened(self) -> Iterator[Image]:
        from PIL import Image

        try:
            with ExitStack() as stack:
                files = [stack.enter_context(p.open("rb")) for p in (self.path, *self.later_paths)]
                for start, length, _ in self.index.tolist():
                    (file := files[start // _FILE_STEP]).seek(start % _FILE_STEP)
                    yield Image.open(io.BytesIO(file.read(length)), formats=["JPEG"]).convert("RGB")
        except OSError as error:
            raise UserError(
                f"{self.path}: missing or damaged. Delete it, and run the training command again."
            ) from error


Images = Pictures | np.ndarray


def joined(parts: Sequence[Any]) -> Images:
    """All arrays, or all Pictures of one file each."""
    first, *rest = parts
    if not rest or not isinstance(first, Pictures):
        return np.concatenate(parts) if rest else first
    step = np.array([_FILE_STEP, 0, 0], np.uint64)
    index = np.concatenate([part.index + np.uint64(i) * step for i, part in enumerate(parts)])
    return Pictures(first.path, index, tuple(part.path for part in rest))


def keys_of(images: Images) -> np.ndarray:
    """A 64-bit digest of each image: equal for identical images, and otherwise as if random."""
    if isinstance(images, Pictures):
        return images.keys
    digests = b"".join(hashlib.sha256(row).digest()[:8] for row in np.ascontiguousarray(images))
    return np.frombuffer(digests, ">u8").astype(np.uint64)


class Packer:
    """Writes the file that Pictures reads."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.rows = file, list[tuple[int, int, int]]()

    def add(self, content: bytes) -> None:
        key = int.from_bytes(hashlib.sha256(content).digest()[:8])
        self.rows.append((self._file.tell(), self._file.write(content), key))

    def index(self, first: int = 0) -> np.ndarray:
        return np.array(self.rows[first:], np.uint64).reshape(-1, 3)


def stored_form(picture: Image) -> tuple[bytes, np.ndarray]:
    """A picture as it is kept, no larger than a backbone has use for; and its colour thumbnail."""
    from PIL import Image

    scale = min(1, STORED_SIDE / min(picture.size), LONGEST_STORED_SIDE / max(picture.size))
    width, height = (max(1, round(side * scale)) for side in picture.size)
    picture, content = picture.resize((width, height), reducing_gap=2), io.BytesIO()
    picture.save(content, "JPEG", quality=95, subsampling=0, comment=b"")
    small = picture.resize((THUMBNAIL_SIDE,) * 2, Image.Resampling.BOX).convert("RGB")
    return content.getvalue(), np.asarray(small).transpose(2, 0, 1)


def each_picture(images: Images) -> Iterator[Image]:
    from PIL import Image

    if isinstance(images, Pictures):
        return images.opened()
    colour = images if images.shape[1] == 3 else images[:, :1].repeat(3, 1)
    return (Image.fromarray(image.transpose(1, 2, 0)) for image in colour)


def squares(images: Images, side: int) -> np.ndarray:
    """N×3×side×side. The whole picture is squeezed in, as a crop could lose what decides it."""
    from PIL import Image

    found = np.empty((len(images), side, side, 3), np.uint8)
    for row, picture in enumerate(each_picture(images)):
        # Across and then down, as in learners/resizing.py. Pillow's own order varies by version.
        narrowed = picture.resize((side, picture.height), Image.Resampling.LANCZOS)
        found[row] = np.asarray(narrowed.resize((side, side), Image.Resampling.LANCZOS))
    return found.transpose(0, 3, 1, 2)


def to_show(images: Images, side: int = 96) -> np.ndarray:
    """For a figure: photos in squares on white, and small images as they are."""
    from PIL import ImageOps

    if not isinstance(images, Pictures):
        return images
    padded = [ImageOps.pad(picture, (side, side), color="white") for picture in images.opened()]
    return np.array(padded, np.uint8).reshape(-1, side, side, 3).transpose(0, 3, 1, 2)
