"""The small JSON files that remember what was downloaded and what was sent."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from ..errors import UserError


def read_record(path: Path) -> dict:
    """Empty if there is none. A damaged one is reported, as it may tell of a spent submission."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError, TypeError) as error:
        raise UserError(f"{path}: damaged or unreadable. Delete it, and try again.") from error


@contextlib.contextmanager
def alone(lock_path: Path, doing: str) -> Iterator[None]:
    lock = FileLock(lock_path, timeout=0)
    try:
        lock_path.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise UserError(f"Another command is {doing}. Wait for it to end.") from None
    except OSError as error:
        raise UserError(
            f"{lock_path.parent}: cannot be written ({error.strerror}). Work in a writable folder."
        ) from error
    try:
        yield
    finally:
        lock.release()
