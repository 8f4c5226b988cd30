"""IDX, the format of the original MNIST files."""

import math

import numpy as np

from ..core.errors import UserError
from .limits import check_image_size, check_total_size
from .tables import ImageRows
from .text import File, opened


def _read_array(file: File, dimensions: int) -> np.ndarray:
    with opened(file) as (stream, _):
        header = stream.read(4 + 4 * dimensions)
        if len(header) < 4 + 4 * dimensions or header[:4] != bytes([0, 0, 8, dimensions]):
            raise UserError(f"{file}: not an IDX file of {dimensions}-D bytes. Download it again.")
        shape = np.frombuffer(header[4:], ">u4").tolist()
        check_image_size(file, math.prod(shape[1:]))
        check_total_size(file, shape[0], math.prod(shape[1:]))
        content = stream.read(math.prod(shape) + 1)
    if not content or len(content) != math.prod(shape):
        raise UserError(
            f"{file}: {len(content):,} bytes of data where the header promises "
            f"{math.prod(shape):,}. The file may be cut short; download it again."
        )
    return np.frombuffer(bytearray(content), np.uint8).reshape(shape)


def read_idx(images_file: File, labels_file: File | None) -> ImageRows:
    images = _read_array(images_file, 3)[:, None]
    if labels_file is None:
        return ImageRows(images)
    labels = _read_array(labels_file, 1)
    if len(labels) != len(images):
        raise UserError(
            f"{labels_file}: {len(labels):,} labels for the {len(images):,} images of "
            f"{images_file.name}. Use the two files of one data set."
        )
    return ImageRows(images, labels.astype(str))
