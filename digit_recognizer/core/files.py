"""Writing files so that a reader sees the old content or the new, and never half of either."""

import contextlib
import json
import os
import re
import shutil
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

from .errors import UserError

UNREADABLE = (OSError, EOFError, ValueError, KeyError, TypeError, zipfile.BadZipFile, zlib.error)
CLOSE_IT = "If it is open in another program, such as Excel, close it and run the command again."


@contextlib.contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    """Gives the path to write to, which then takes the place of this one."""
    partial = path.with_name(f".{path.name}.{os.getpid():08x}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        remove_leftovers(path.parent.glob(".*.partial"))
        try:
            yield partial
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        fix = "Work in a writable folder with free space; what was already saved is kept."
        if isinstance(error, PermissionError) and error.filename2:  # only the replacing failed
            fix = CLOSE_IT
        raise UserError(f"{path}: cannot be written ({error.strerror}). {fix}") from error


def remove_leftovers(files: Iterable[Path]) -> None:
    """Removes what a command that was killed left half written."""
    for file in files:
        import psutil

        if found := re.fullmatch(r"\..+\.([0-9a-f]{8})\.partial", file.name):
            writer = int(found[1], 16)
            if writer == os.getpid() or writer not in psutil.pids():
                with contextlib.suppress(OSError):
                    file.unlink()


@contextlib.contextmanager
def writing(path: Path) -> Iterator[IO[bytes]]:
    with _replacing(path) as partial, partial.open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def is_held(path: Path) -> bool:
    """Whether a file refuses to be written, as one does on Windows while Excel shows it."""
    try:
        path.open("r+b").close()
    except OSError as error:
        return isinstance(error, PermissionError) and path.is_file()
    return False


def write_atomically(path: Path, content: bytes) -> Path:
    with writing(path) as file:
        file.write(content)
    return path


def share(source: Path, path: Path) -> None:
    """A copy that takes no space. That is safe, as files are replaced and never changed."""
    try:
        with _replacing(path) as partial:
            partial.hardlink_to(source)
    except UserError:  # another disk, or one without hard links
        with _replacing(path) as partial:
            shutil.copyfile(source, partial)


@contextlib.contextmanager
def alone(lock_path: Path, busy: str) -> Iterator[None]:
    """Refuses with `busy` if another command holds the lock. The system frees a dead one's."""
    from filelock import FileLock, Timeout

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


def read_json(path: Path) -> dict:
    """Empty if there is none. A damaged one is reported, as it may tell of a spent submission."""
    try:
        return dict(json.loads(path.read_bytes()))
    except FileNotFoundError, NotADirectoryError:
        return {}
    except UNREADABLE as error:
        raise UserError(f"{path}: damaged or unreadable. Delete it, and try again.") from error


def write_arrays(path: Path, arrays: Mapping[str, Any], *, compress: bool = True) -> None:
    """An .npz archive. It is zipped here, as NumPy's own level is four times slower."""
    method = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
    with writing(path) as file, zipfile.ZipFile(file, "w", method, compresslevel=1) as archive:
        for name, value in arrays.items():
            if value is not None:
                with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                    np.save(entry, value, allow_pickle=False)


def read_arrays(path: Path, *names: str) -> dict[str, np.ndarray]:
    """Those named, or else all. Raises one of UNREADABLE."""
    with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
        return {name: archive[name] for name in names or archive}
