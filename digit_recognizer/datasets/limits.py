"""The largest input that is taken. All images are held in memory, by each worker too."""

from ..errors import UserError

MOST_PIXELS = 3 * 128 * 128
MOST_BYTES = 2_000_000_000
MOST_CLASSES = 1_000


def check_image_size(file: object, pixels: int) -> None:
    if pixels > MOST_PIXELS:
        raise UserError(
            f"{file}: about {pixels:,} values an image; the limit is {MOST_PIXELS:,} "
            "(3×128×128). Scale the images down first."
        )


def check_total_size(file: object, rows: int, pixels: int, *, slack: int = 1) -> None:
    if rows * pixels > slack * MOST_BYTES:
        raise UserError(
            f"{file}: about {rows:,} images of {pixels:,} values; the limit is "
            f"{MOST_BYTES // pixels:,} such images ({MOST_BYTES:,} values). Use a sample of them."
        )
