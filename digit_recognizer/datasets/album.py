"""Finding a picture competition's files: its pictures, and which table is which."""

import contextlib
import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ..core import ARTIFACTS
from ..core.errors import UserError
from ..core.task import digest
from .archives import ARCHIVE, MOST_FILES, unpacked
from .cells import pixel_cell
from .discovery import ARRAYS, HIDDEN, SAMPLE, SOLUTION, TABLES, TEST, TRAIN, name_of, only
from .picture_file import SUFFIXES
from .text import is_number, text_table

VALIDATION = r"(?<![a-z])val(id(ation)?)?(set|data)?(?![a-z])"
FEWEST_PICTURES = 4


class Entry(NamedTuple):
    parts: tuple[str, ...]  # its path below what --data names, with an archive as a folder
    path: str
    size: int
    version: int

    def __str__(self) -> str:
        return "/".join(self.parts)


@cache
def role_of(name: str) -> str:
    """Of a folder or table: `train`, `val`, `test` or nothing. train_and_test has none."""
    words = {"train": TRAIN, "val": VALIDATION, "test": TEST}
    roles = [role for role, word in words.items() if re.search(word, name_of(Path(name)))]
    return "" if len(roles) > 1 and "test" in roles else next(iter(roles), "")


@dataclass(frozen=True)
class Album:
    place: Path
    pictures: list[Entry]
    labelled: list[Path]  # the tables that could hold the training labels, the likeliest first
    validation: Path | None
    test: Path | None
    sample: Path | None
    solution: Path | None
    stamp: str  # changes when any of the files does

    @property
    def inputs(self) -> list[Path]:
        tables = [*self.labelled, self.validation, self.test, self.sample, self.solution]
        return [*filter(None, tables), *filter(Path.is_file, [self.place])]


def _walk(folder: Path | str, above: tuple[str, ...] = ()) -> Iterator[Entry]:
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        raise UserError(f"{folder}: cannot be read ({error.strerror}). Check the path.") from error
    for entry in entries:
        if entry.name.startswith(HIDDEN):
            continue
        if entry.is_file():
            found = entry.stat()
            yield Entry((*above, entry.name), entry.path, found.st_size, found.st_mtime_ns)
        elif entry.is_dir():
            real = Path(entry.path).resolve()
            is_ours = real in (ARTIFACTS.resolve(), Path("figures").resolve())
            if not (is_ours or Path(folder).resolve().is_relative_to(real) or len(above) > 8):
                yield from _walk(entry.path, (*above, entry.name))


def _holds_pixels(file: Path, *, is_named: bool = False) -> bool:
    """To train on: a test file counts only if the user has named it."""
    if re.fullmatch(ARRAYS, name_of(file)):
        return not re.search(TEST, name_of(file))
    if re.fullmatch(TABLES, name_of(file)) and (is_named or role_of(file.name) != "test"):
        with contextlib.suppress(UserError), text_table(file) as table:
            shades = {cell for row in table.head[1:] for cell in row[1:-1] if is_number(cell)}
            # Measurements of several kinds, as margin1 and shape1, are no pixels.
            kinds = Counter(re.sub(r"[\d\W_]", "", name) for name in table.head[0])
            is_of_one_kind = sum(n > 4 and len(kind) > 2 for kind, n in kinds.items()) < 2
            is_wide = table.width > 60 and is_of_one_kind
            is_wide = is_wide and (len(shades) > 2 or "pix" in table.head[0][9].lower())
            is_submission = re.search(f"submission|{SOLUTION}|{SAMPLE}", name_of(file))
            return not is_submission and (is_wide or pixel_cell(table) is not None)
    return False


def _is_picture(entry: Entry) -> bool:
    return os.path.splitext(entry.parts[-1])[1].lower() in SUFFIXES  # noqa: PTH122 five times faster


def _entries(path: Path) -> list[Entry]:
    """Nothing, if the data is a table or an array of pixels, whatever pictures lie beside it."""
    if path.is_file() and ARCHIVE.search(path.name):
        entries, archives = list[Entry](), [Entry((), str(path), 0, 0)]
    elif path.is_file() and (
        _holds_pixels(path, is_named=True) or not re.fullmatch(TABLES, name_of(path))
    ):
        return []
    else:
        entries = []
        for entry in _walk(path if path.is_dir() else path.parent):
            if path.is_dir() and not _is_picture(entry) and _is_training_pixels(entry):
                return []
            entries.append(entry)
            if len(entries) > MOST_FILES:
                raise UserError(f"{path}: over {MOST_FILES:,} files, the limit. Use a sample.")
        archives = [e for e in entries if ARCHIVE.search(e.parts[-1]) and path.is_dir()]
    for archive in archives:
        parts = (*archive.parts[:-1], *(ARCHIVE.sub("", name) for name in archive.parts[-1:]))
        # A download that was unpacked in place lies beside its own content.
        is_whole = not role_of(Path(archive.path).name) and any(map(_is_picture, entries))
        is_unpacked = parts and (is_whole or Path(ARCHIVE.sub("", archive.path)).exists())
        if not is_unpacked and (folder := unpacked(Path(archive.path))):
            entries += _walk(folder, parts)
    return entries


def _is_training_pixels(entry: Entry) -> bool:
    return len(entry.parts) <= 4 and _holds_pixels(Path(entry.path))


def find_album(path: Path) -> Album | None:
    """None where the data is not pictures."""
    entries = _entries(path) if os.path.exists(path) else []  # noqa: PTH110 never raises
    pictures = list(filter(_is_picture, entries))
    others = [entry for entry in entries if not _is_picture(entry)]
    if len(pictures) < FEWEST_PICTURES or (path.is_dir() and any(map(_is_training_pixels, others))):
        return None
    others = [entry for entry in others if re.fullmatch(TABLES, name_of(Path(entry.path)))]
    # A note beside each picture is no table.
    beside = {picture.parts[:-1] for picture in pictures} - {()}
    others = [e for e in others if e.parts[:-1] not in beside or e.parts[-1][-4:].lower() == ".csv"]
    tables = [Path(entry.path) for entry in others]
    if ARCHIVE.search(path.name) and any(map(_holds_pixels, tables)):
        return None

    def named(word: str, among: list[Path]) -> list[Path]:
        return [table for table in among if re.search(word, name_of(table))]

    sample = only(named(SAMPLE, tables), "sample_submission")
    solution = only(named(SOLUTION, tables), "solution")
    rest = [t for t in tables if t != sample and t not in named("submission|solution", tables)]
    roles = {
        role: [t for t in rest if role_of(t.name) == role] for role in ("train", "val", "test", "")
    }
    train = (
        only(roles["train"], "training", "train") if path.is_dir() or path not in tables else path
    )
    labelled = [train] if train else sorted(roles[""], key=lambda t: "label" not in name_of(t))
    stamp = digest([(entry.parts, entry.size, entry.version) for entry in pictures + others])
    validation, test = only(roles["val"], "val"), only(roles["test"], "test")
    return Album(path, pictures, labelled, validation, test, sample, solution, stamp)
