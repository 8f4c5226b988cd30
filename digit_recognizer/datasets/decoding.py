"""Decoding a competition's pictures: once, on all cores, into the cache.

Small ones of one size become an array. Others go to disk, and leave thumbnails in memory.
"""

import contextlib
import os
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import batched
from pathlib import Path

import numpy as np
from PIL import Image

from ..core import CACHE
from ..core.errors import UserError
from ..core.files import UNREADABLE, read_arrays, write_arrays, writing
from ..core.pictures import LONGEST_STORED_SIDE, THUMBNAIL_SIDE, Packer, Pictures, stored_form
from ..core.progress import progress
from ..core.task import digest
from .album import Entry
from .limits import MOST_PICTURES, MOST_SMALL_VALUES, THREADS
from .picture_file import as_image, open_picture

VERSION = 1  # of the decoding: what an earlier one has left in the cache is not used
PROBED, A_TASK = 100, 32


@dataclass(frozen=True)
class Decoded:
    images: np.ndarray
    pictures: Pictures | None
    problems: dict[int, str]  # by the file's position


def _opened(file: Entry) -> Image.Image | str:
    try:
        return open_picture(Path(file.path), LONGEST_STORED_SIDE)
    except UserError as error:
        return str(error).replace(file.path, str(file))


def _small_shape(files: Sequence[Entry]) -> tuple[int, ...]:
    """Nothing, for pictures that are large or of many sizes."""
    sizes, channels = Counter[tuple[int, int]](), 1
    for picture in map(_opened, files[:: len(files) // PROBED + 1]):
        if not isinstance(picture, str):
            if picture.width * picture.height > 16 * MOST_SMALL_VALUES:
                return ()
            sizes[picture.height, picture.width] += 1
            channels = 3 if np.ptp(np.atleast_3d(np.asarray(picture)), axis=2).any() else channels
    (height, width), count = [*sizes.most_common(1), ((1, 1), 0)][0]
    is_small = count > 0.9 * sizes.total() and channels * height * width <= MOST_SMALL_VALUES
    return (channels, height, width) if is_small else ()


def _converted(
    files: Sequence[Entry], shape: tuple[int, ...]
) -> Iterator[tuple[bytes, np.ndarray, str]]:
    def convert(file: Entry) -> tuple[bytes, np.ndarray, str]:
        found, blank = _opened(file), Image.new("L", (8, 8), 128)
        picture, problem = (blank, found) if isinstance(found, str) else (found, "")
        if not shape:
            return *stored_form(picture), problem
        return b"", as_image(picture, shape), problem

    threads = 1 if shape else THREADS  # small pictures leave Pillow no time to share
    with ThreadPoolExecutor(threads) as pool, progress("Decoding pictures", len(files)) as advance:
        tasks = batched(files, A_TASK, strict=False)
        for found in pool.map(lambda task: list(map(convert, task)), tasks, buffersize=8 * threads):
            yield from found
            advance(len(found))


def _decode(files: Sequence[Entry], path: Path, like: Decoded | None) -> dict[str, np.ndarray]:
    shape = _small_shape(files) if like is None else () if like.pictures else like.images.shape[1:]
    images = np.empty((len(files), *(shape or (3, THUMBNAIL_SIDE, THUMBNAIL_SIDE))), np.uint8)
    problems = {}
    with writing(path.with_suffix(".jpegs")) as stored:
        pack = Packer(stored)
        for row, (content, image, problem) in enumerate(_converted(files, shape)):
            if problem:
                problems[row] = problem
            if like or not problem:
                images[len(pack.rows)] = image
                pack.add(content)
    found = {"images": images[: len(pack.rows)], "index": pack.index()}
    found |= {"rows": np.array([*problems], int), "problems": np.array([*problems.values()], str)}
    write_arrays(path, found, compress=False)
    return found


def decode(files: Sequence[Entry], like: Decoded | None = None) -> Decoded:
    """Unreadable pictures are left out or, for the test rows that go with `like`, made blank."""
    if len(files) > MOST_PICTURES:
        raise UserError(f"{len(files):,} pictures; the limit is {MOST_PICTURES:,}. Use a sample.")
    form = like and (like.images.shape[1:], bool(like.pictures))
    stamps = [(os.path.abspath(file.path), file.size, file.version) for file in files]  # noqa: PTH100
    path = CACHE / "pictures" / f"{digest(VERSION, form, stamps)}.npz"
    stored, found = path.with_suffix(".jpegs"), None
    with contextlib.suppress(*UNREADABLE):
        kept = read_arrays(path)
        found = kept if stored.stat().st_size == kept["index"][:, 1].sum() else None
    with warnings.catch_warnings(action="ignore"):  # which threads cannot each set for themselves
        found = found or _decode(files, path, like)
    pictures = Pictures(stored.resolve(), found["index"]) if found["index"][:, 1].any() else None
    problems = dict(zip(found["rows"].tolist(), found["problems"].tolist(), strict=True))
    return Decoded(found["images"], pictures, problems)
