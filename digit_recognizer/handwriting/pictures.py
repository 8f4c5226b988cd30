"""Which pictures a user means."""

import os
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from ..core.errors import UserError
from ..datasets.picture_file import SUFFIXES

MOST_PICTURES = 10_000
LONGEST_SIDE = 2_000  # a ballpoint line is still two pixels wide on a whole A4 sheet


def picture_files(paths: Iterable[str | Path]) -> list[Path]:
    """Folders give way to the pictures below them. One with none stays, and fails to open."""
    files = []
    for path in (Path(path).expanduser() for path in paths):
        inside = (
            file
            for file in (path.rglob("*") if os.path.isdir(path) else ())  # noqa: PTH112 never raises
            if file.suffix.lower() in SUFFIXES
            and not any(part.startswith(".") for part in file.relative_to(path).parts)
        )
        found = islice(inside, MOST_PICTURES + 1)
        files += sorted(found) or [path]
        if len(files) > MOST_PICTURES:
            raise UserError(
                f"{path}: this makes more than {MOST_PICTURES:,} pictures, which is the limit for "
                "one call. Give fewer at a time."
            )
    return files
