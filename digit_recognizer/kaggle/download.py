"""A competition's files into data/, and which competition any data came from."""

import contextlib
import shutil
import zipfile
import zlib
from pathlib import Path

from ..core.errors import UserError
from ..core.files import alone, read_json, write_json
from ..core.progress import note
from ..core.task import Task
from . import RECORDS, KaggleError, checked_slug
from .client import Client

DATA = Path("data")
_RECEIPT = ".kaggle-download.json"  # the competition, and the size of each file that it brought
_ORIGINS = RECORDS / "origins.json"


def download(slug: str | None = None) -> Path:
    """The folder that holds the competition's files, which are fetched unless it has them."""
    slug = checked_slug(slug)
    held = _competition_in(DATA)
    if held and held.lower() == slug.lower():
        return DATA
    busy = f"Another command is downloading into {DATA}/. Wait for it to end."
    with alone(RECORDS / "download.lock", busy):
        _require_no_other_data(slug, held)
        client = Client(slug)
        note(f"Downloading {slug} from Kaggle into {DATA}/")
        # Hidden, so that no command reads it, and inside data/, so that moving is renaming.
        staging, existed = DATA / ".partial", DATA.exists()
        try:
            shutil.rmtree(staging, ignore_errors=True)
            staging.mkdir(parents=True)
            client.download(staging)
            _move_in(_unpack(staging, slug), slug)
        except OSError as error:
            raise UserError(
                f"{DATA}/: cannot be written ({error.strerror}). "
                "Work in a writable folder with free space."
            ) from error
        finally:
            shutil.rmtree(staging, ignore_errors=True)
            if not existed:
                with contextlib.suppress(OSError):
                    DATA.rmdir()
    return DATA


def note_origin(task: Task) -> None:
    """For data just read. Kept by fingerprint, since a run outlasts what data/ holds."""
    with contextlib.suppress(UserError):  # no reason to stop a command that only reads the data
        slug = _competition_in(Path(task.source))
        if slug and origin(task) != slug:
            write_json(_ORIGINS, read_json(_ORIGINS) | {task.fingerprint: slug})


def origin(task: Task) -> str | None:
    return read_json(_ORIGINS).get(task.fingerprint)


def _sizes(folder: Path) -> dict[str, int]:
    files = {file.relative_to(folder): file for file in folder.rglob("*") if file.is_file()}
    return {
        name.as_posix(): file.stat().st_size
        for name, file in files.items()
        if not any(part.startswith(".") for part in name.parts)
    }


def _competition_in(folder: Path) -> str | None:
    """The competition whose download the folder holds whole. `rm data/*` spares the receipt."""
    receipt = read_json(folder / _RECEIPT)
    is_whole = receipt.get("files") and receipt["files"].items() <= _sizes(folder).items()
    return receipt.get("competition") if is_whole else None


def _require_no_other_data(slug: str, held: str | None) -> None:
    receipt = read_json(DATA / _RECEIPT)
    own = receipt.get("files", {}) if receipt.get("competition", "").lower() == slug.lower() else {}
    if held:
        raise UserError(
            f"{DATA}/ holds {held}, not {slug}. Add --competition {held} to use it, "
            f"or move {DATA}/ away to download {slug}."
        )
    others = [name for name, size in _sizes(DATA).items() if own.get(name) != size]
    others += [link.name for link in DATA.glob("[!.]*") if link.is_symlink()]
    if others:
        raise UserError(
            f"{DATA / min(others)} is not from a download of {slug}, or has changed since. Leave "
            f"out --data kaggle to use {DATA}/ as it is, or move it away to download afresh."
        )


def _unpack(staging: Path, slug: str) -> Path:
    unpacked = staging / "unpacked"
    try:
        with zipfile.ZipFile(staging / f"{slug}.zip") as archive:
            archive.extractall(unpacked)  # which keeps every name inside that folder
        if _sizes(unpacked):
            return unpacked
    except FileNotFoundError, EOFError, zipfile.BadZipFile, zlib.error:
        pass
    raise KaggleError(
        f"The download of {slug} is not a whole zip of files, and nothing of it was kept. "
        "Run the same command again."
    )


def _move_in(unpacked: Path, slug: str) -> None:
    sizes = _sizes(unpacked)
    # The receipt goes first: if the process is killed here, the next download knows its files.
    write_json(DATA / _RECEIPT, {"competition": slug, "files": sizes})
    missing = [name for name in sizes if not (DATA / name).exists()]
    try:
        for name in missing:
            (DATA / name).parent.mkdir(parents=True, exist_ok=True)
            (unpacked / name).rename(DATA / name)
    except BaseException:
        for name in missing:
            (DATA / name).unlink(missing_ok=True)
        raise
