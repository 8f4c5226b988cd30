"""The largest input that is taken. Pixel data is held in memory, by each worker too."""

import os

from ..core.errors import UserError

MOST_PIXELS = 3 * 128 * 128
MOST_BYTES = 2_000_000_000
MOST_ROWS = 5_000_000
MOST_CLASSES = 1_000
MOST_PICTURES = 500_000  # in training, and in the test: each leaves a thumbnail of 3 kB in memory
MOST_SMALL_VALUES = 4_096  # in a picture that is held in memory as it is
LONGEST_LINE = 2_000_000  # room for the largest image in numpy.savetxt's 25 characters a value
THREADS = min(8, os.cpu_count() or 1)  # NumPy, pandas and Pillow let go of the interpreter


def check_image_size(file: object, pixels: int) -> None:
    if pixels > MOST_PIXELS:
        raise UserError(
            f"{file}: about {pixels:,} values an image; the limit is {MOST_PIXELS:,} "
            "(3×128×128). Scale the images down first."
        )


def check_total_size(file: object, rows: int, pixels: int, *, slack: float = 1) -> None:
    most = min(MOST_ROWS, MOST_BYTES // max(pixels, 1))
    if rows > slack * most:
        raise UserError(
            f"{file}: about {rows:,} images of {pixels:,} values; the limit is {most:,} "
            "such images. Use a sample of them."
        )
