"""Removing and renaming runs. A blend holds copies of its parts, so neither can harm one."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from ..core import ARTIFACTS
from ..core.errors import UserError
from .run import Run
from .workspace import folder_for, renamed
from .writing import locked


def _existing(run: str | Run) -> Path:
    name = run if isinstance(run, str) else str(run.folder)
    given = Path(name)
    folder = folder_for(given.name if given.parent.resolve() == ARTIFACTS.resolve() else name)
    if not any((folder / file).exists() for file in ("run.json", "members", "parts")):
        raise UserError(f"{folder}: no such run. `digits runs` lists them.")
    with locked(folder):  # raises if it is being trained
        return folder


def _move(folder: Path, to: Path) -> None:
    try:
        folder.rename(to)
    except OSError as error:
        raise UserError(
            f"{folder}: cannot be moved ({error.strerror}). If one of its files is open in "
            "another program, such as Excel, close it and run the command again."
        ) from error


def remove_runs(names: Sequence[str | Run]) -> dict[str, str | None]:
    """All names are checked first, so a mistyped one removes nothing."""
    folders = list(dict.fromkeys(map(_existing, names)))
    for folder in folders:
        # It leaves in one step, so that an interruption cannot leave half a run.
        _move(folder, gone := ARTIFACTS / f".removed-{os.getpid()}")
        renamed(folder.name, None)
        if gone.is_symlink():
            gone.unlink()
        else:
            shutil.rmtree(gone)
    return {folder.name: None for folder in folders}


def rename_run(name: str | Run, new_name: str) -> dict[str, str | None]:
    folder, new = _existing(name), folder_for(new_name)
    if os.path.lexists(new) and not (new.exists() and new.samefile(folder)):
        raise UserError(f"{new} is there already. Give another name.")
    _move(folder, new)
    renamed(folder.name, new.name)
    return {folder.name: new.name}
