"""NumPy's .npy and .npz files. Nothing in them is unpickled."""

import math
import re
import zipfile
from typing import IO

import numpy as np
from numpy.lib import format as npy

from ..core.errors import UserError
from .discovery import snake_case
from .labels import one_spelling
from .limits import MOST_BYTES, check_image_size, check_total_size
from .tables import ImageRows, channels_first
from .text import File, opened

_LABELS = r"labels?|targets?|class(es)?$|(?<![a-z])y(?![a-z])"


def _array(file: File, stream: IO[bytes]) -> np.ndarray:
    if npy.read_magic(stream) == (1, 0):
        shape, _, kind = npy.read_array_header_1_0(stream)
    else:
        shape, _, kind = npy.read_array_header_2_0(stream)
    check_total_size(file, (*shape, 1)[0], math.prod(shape[1:]))
    if math.prod(shape) * kind.itemsize > 2 * MOST_BYTES:
        raise UserError(f"{file}: an array of over 4 GB. Save the images as uint8, or a sample.")
    stream.seek(0)
    return npy.read_array(stream, allow_pickle=False)


def arrays_in(file: File) -> dict[str, np.ndarray]:
    with opened(file) as (stream, _):
        try:
            if not file.name.lower().endswith(".npz"):
                return {"": _array(file, stream)}
            with zipfile.ZipFile(stream) as archive:
                return {
                    snake_case(n[:-4]): _array(file, archive.open(n)) for n in archive.namelist()
                }
        except ValueError as error:
            raise UserError(
                f"{file}: not a whole NumPy file of numbers or text ({error}). Save it again, "
                "with plain arrays."
            ) from error


def pixels_of(
    file: object,
    values: np.ndarray,
    shape: tuple[int, ...] | None,
    *,
    is_limited: bool = True,
    is_scaled: bool = False,
) -> np.ndarray:
    """uint8, N×C×H×W. Unless they are known to be scaled to 255, their range is read off them."""
    size = math.prod(values.shape[1:])
    check_image_size(file, size if is_limited else 0)
    shape = shape or (values.shape[1:] if values.ndim > 2 else (math.isqrt(size),) * 2)
    if math.prod(shape) != size or size < 4 or len(shape) > 3 or values.dtype.kind not in "buif":
        raise UserError(
            f"{file}: an array of {'×'.join(map(str, values.shape))} ({values.dtype}) is not rows "
            "of images. If they are flat and not square, give --shape, such as 32x24 or 3x32x32."
        )
    low, high = float(values.min(initial=0)), float(values.max(initial=0))
    if not (low >= -1.001 and high <= (1.001 if low < -0.001 else 255.001)):
        raise UserError(
            f"{file}: pixels from {low:g} to {high:g}. They must be numbers from 0 to 255, 0 to 1 "
            "or -1 to 1: save them as they were before any standardising."
        )
    if values.dtype != np.uint8 or (high <= 1 and not is_scaled):
        scale, offset = (127.5, 127.5) if low < -0.001 else (255.0 if high <= 1.001 else 1.0, 0.0)
        blocks = np.array_split(values, len(values) // 4096 + 1)
        values = np.concatenate([np.rint(b * scale + offset).astype(np.uint8) for b in blocks])
    return np.ascontiguousarray(channels_first(values.reshape(-1, *shape)))


def label_text(values: np.ndarray) -> np.ndarray:
    """One column, or one-hot columns, which become the classes 0, 1 …"""
    values = values.reshape(len(values), -1)
    cells = one_spelling(values.astype(str).ravel().tolist()).reshape(values.shape)
    return cells[:, 0] if values.shape[1] == 1 else cells


def read_arrays(file: File, shape: tuple[int, ...] | None) -> tuple[ImageRows, ImageRows | None]:
    """Its rows; and its test rows, where it has both, as Keras's mnist.npz does."""
    arrays = {name: array for name, array in arrays_in(file).items() if array.ndim}
    if sorted(arrays) == ["arr_0", "arr_1"]:
        arrays = {"x": arrays["arr_0"], "y": arrays["arr_1"]}
    parts: dict[str, ImageRows] = {}
    for part in ("train", "val", "test"):
        own = [n for n in arrays if [*re.findall("val(?!ue)|test", n), "train"][0] == part]
        labels = [name for name in own if re.search(_LABELS, name)]
        images = [name for name in own if name not in labels and arrays[name].ndim > 1]
        labels = [n for n in labels if images and len(arrays[n]) == len(arrays[images[0]])]
        if len(images) > 1 or len(labels) > 1:
            raise UserError(
                f"{file}: of its arrays {', '.join(arrays)}, several could be the same thing. "
                "Name them x_train, y_train, x_test and y_test."
            )
        if images:
            text = label_text(arrays[labels[0]]) if labels else None
            parts[part] = ImageRows(pixels_of(file, arrays[images[0]], shape), text)
    if not parts:
        raise UserError(f"{file}: it holds no array of images. Save them as x, and labels as y.")
    first, more = next(iter(parts.values())), parts.get("val")
    if more and more is not first and first.labels is not None and more.labels is not None:
        pairs = (first.images, more.images), (first.labels, more.labels)
        first = ImageRows(np.concatenate(pairs[0]), np.concatenate(pairs[1]))
    return first, parts.get("test") if "train" in parts else None
