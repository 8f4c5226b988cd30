"""Unpacking a competition's archives into the cache: only inside it, and only so much."""

import contextlib
import lzma
import os
import re
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path, PureWindowsPath
from typing import Any

from ..core import CACHE
from ..core.errors import UserError
from ..core.progress import note
from ..core.task import digest
from .picture_file import SUFFIXES
from .text import size_and_version, stand_in

ARCHIVE = re.compile(r"\.(zip|7z|tar|tgz|tar\.(gz|bz2|xz))$", re.I)
MOST_FILES = 1_100_000
MOST_GROWTH, ALWAYS_ALLOWED = 100, 1 << 30  # pictures are packed already, and hardly shrink

Listing = tuple[dict[str, int], Callable[[Path], Any]]  # the files' sizes; and what unpacks them


@contextlib.contextmanager
def _listing(archive: Path) -> Iterator[Listing]:
    """Links and devices are never unpacked."""
    if archive.suffix.lower() == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            entries = [entry for entry in zipped.infolist() if not entry.is_dir()]
            sizes = {entry.filename: entry.file_size for entry in entries}
            yield sizes, lambda folder: zipped.extractall(folder, sizes)
    elif archive.suffix.lower() == ".7z":
        try:
            import py7zr
        except ImportError:
            raise UserError(
                f"{archive}: reading .7z needs py7zr. Unpack it there, or run: pip install py7zr"
            ) from None
        try:
            with py7zr.SevenZipFile(archive) as packed:
                files = [f for f in packed.files if not (f.is_directory or f.is_symlink)]
                sizes = {f.filename: f.uncompressed for f in files}
                yield sizes, lambda folder: packed.extract(folder, set(sizes))
        except (py7zr.exceptions.ArchiveError, py7zr.PasswordRequired) as error:
            raise zipfile.BadZipFile(error) from error
    else:
        with tarfile.open(archive) as tar:
            members = {member.name: member for member in tar if member.isfile()}
            sizes = {name: member.size for name, member in members.items()}
            yield sizes, lambda folder: tar.extractall(folder, members.values(), filter="data")


def _may_hold_pictures(name: str) -> bool:
    is_archive = ARCHIVE.search(name) and not re.search(r"\.(csv|tsv|txt)\.\w+$", name, re.I)
    return bool(is_archive) or Path(name).suffix.lower() in SUFFIXES


def _check(archive: Path, sizes: dict[str, int], allowed: int) -> None:
    for name in sizes:
        if (path := PureWindowsPath(name)).anchor or ".." in path.parts:
            raise UserError(f"{archive}: its file {name} would land outside it. Use another copy.")
    total, free = sum(sizes.values()), shutil.disk_usage(".").free
    if total > min(allowed, free) or len(sizes) > MOST_FILES:
        raise UserError(
            f"{archive}: it would unpack to {len(sizes):,} files of {total / 1e9:,.1f} GB. The "
            f"limits are {MOST_FILES:,} files, {allowed / 1e9:,.1f} GB for an archive of its size, "
            f"and the {free / 1e9:,.1f} GB that are free. If you trust it, unpack it yourself."
        )


def _unpack(archive: Path, folder: Path, allowed: int, depth: int) -> int:
    """How many bytes it made. The archives within it share its allowance, and become folders."""
    try:
        with _listing(archive) as (sizes, extract):
            if depth == 1 and not any(map(_may_hold_pictures, sizes)):
                return 0
            _check(archive, sizes, allowed)
            note(f"Unpacking {archive.name} into {CACHE}, once.")
            extract(folder)
    except (zipfile.BadZipFile, tarfile.TarError, EOFError, zlib.error, lzma.LZMAError) as error:
        with archive.open("rb") as file:
            cause = stand_in(file.read(200)) or "not a whole, plain archive. Download it again."
        raise UserError(f"{archive}: {cause}") from error
    except (OSError, RuntimeError) as error:
        raise UserError(f"{archive}: cannot be unpacked ({error}). Unpack it yourself.") from error
    made = sum(sizes.values())
    for inner in [
        folder / name for name in sizes if ARCHIVE.search(name) and "__MACOSX" not in name
    ]:
        if depth < 3 and not (place := inner.with_name(ARCHIVE.sub("", inner.name))).exists():
            made += _unpack(inner, place, allowed - made, depth + 1)
        inner.unlink()
    return made


def unpacked(archive: Path) -> Path | None:
    """Its folder in the cache, which is whole or absent. None if it holds no pictures."""
    size, version = size_and_version(archive)
    folder = CACHE / "unpacked" / digest(str(archive.resolve()), size, version)
    if not folder.exists():
        partial = folder.with_name(f".{folder.name}.{os.getpid()}")
        try:
            if not _unpack(archive, partial, max(MOST_GROWTH * size, ALWAYS_ALLOWED), 1):
                return None
            with contextlib.suppress(OSError):  # another command was quicker
                partial.rename(folder)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
    return folder
