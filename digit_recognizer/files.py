"""Writing files so that a reader sees the old content or the new, and never half of either."""

import contextlib
import csv
import io
import json
import os
import re
import uuid
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from filelock import FileLock, Timeout

from .errors import UserError


def write_atomically(path: Path, content: bytes) -> Path:
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise UserError(
            f"{path}: cannot be written ({error.strerror}). "
            "Work in a writable folder with free space; what was already saved is kept."
        ) from error
    return path


@contextlib.contextmanager
def alone(lock_path: Path, busy: str) -> Iterator[None]:
    """Refuses with `busy` if another command holds the lock. The system frees a dead one's."""
    lock = FileLock(lock_path, timeout=0)
    try:
        lock_path.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise UserError(busy) from None
    except OSError as error:
        raise UserError(
            f"{lock_path.parent}: cannot be written ({error.strerror}). Work in a writable folder."
        ) from error
    try:
        yield
    finally:
        lock.release()


def write_json(path: Path, value: object) -> Path:
    return write_atomically(path, (json.dumps(value, indent=2) + "\n").encode())


def csv_bytes(rows: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()


def spreadsheet_text(cell: str) -> str:
    """A user's label or id, marked as text if a spreadsheet would run it as a formula."""
    is_formula = cell.startswith(("=", "+", "-", "@")) and not re.fullmatch(r"[+-][\d.]+", cell)
    return f"'{cell}" if is_formula else cell
