"""Which pictures a user means."""

import os
import warnings
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from PIL import Image

from ..core.errors import UserError
from ..datasets.picture_file import SUFFIXES, open_picture, plain

MOST_PICTURES = 10_000
LONGEST_SIDE = 2_000  # a ballpoint line is still two pixels wide on a whole A4 sheet

Given = str | Path | Image.Image


def named_pictures(given: Given | Iterable[Given]) -> list[tuple[str, Path | Image.Image]]:
    """An image in memory is named by its place among those given, from 1."""
    named: list[tuple[str, Path | Image.Image]] = []
    is_several = isinstance(given, Iterable) and not isinstance(given, str)
    for place, one in enumerate(given if is_several else [given], 1):  # type: ignore[arg-type]
        if not isinstance(one, Given) or (isinstance(one, Image.Image) and not min(one.size)):
            raise UserError(f"Picture {place} is no path, and no PIL image with pixels. Give one.")
        if isinstance(one, Image.Image):
            named.append((f"picture {place}", one))
            continue
        named += [(str(file), file) for file in _files(Path(one).expanduser())]
        if len(named) > MOST_PICTURES:
            raise UserError(
                f"{one}: this makes more than {MOST_PICTURES:,} pictures, which is the limit for "
                "one call. Give fewer at a time."
            )
    return named


def opened(source: Path | Image.Image, enough: int) -> tuple[Image.Image, float]:
    """As `open_picture` gives it, and by how much that has shrunk it."""
    if isinstance(source, Image.Image):
        picture = plain(source)
        shrink = max(1, max(picture.size) // enough)
        return picture.reduce(shrink), shrink
    picture = open_picture(source, enough)
    if max(picture.size) < enough or not source.is_file():  # a pipe can be read only once
        return picture, 1
    with warnings.catch_warnings(action="ignore"), Image.open(source) as whole:
        return picture, max(whole.size) / max(picture.size)


def _files(path: Path) -> list[Path]:
    """A folder gives way to the pictures below it. One with none stays, and fails to open."""
    inside = (
        file
        for file in (path.rglob("*") if os.path.isdir(path) else ())  # noqa: PTH112 never raises
        if file.suffix.lower() in SUFFIXES
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
    )
    return sorted(islice(inside, MOST_PICTURES + 1)) or [path]
