"""Finding runs under artifacts/."""

import contextlib
import ntpath
import os
import re
from pathlib import Path

import numpy as np

from ..core import ARTIFACTS
from ..core.errors import UserError
from ..core.files import read_json, write_json
from ..core.progress import note
from ..core.split import rows_of
from ..core.task import Task
from .run import Run

Named = Run | str | Path
_LATEST = ARTIFACTS / ".latest.json"


def folder_for(name: str) -> Path:
    """Windows' rules hold everywhere, so that a run can be copied there. One that exists stays."""
    folder = ARTIFACTS / name
    if not re.fullmatch(r"[^./\\][^/\\]*", name):
        problem = "give a name with no slash or leading dot"
    elif os.path.lexists(folder / "run.json"):
        return folder
    elif ntpath.isreserved(f"folder/{name}"):  # alone, a:b would pass for a file on drive a
        problem = (
            'Windows allows no such folder. Give a name without : * ? " < > | or a last dot or '
            "space, and not a device's, such as NUL or CON"
        )
    elif len(os.fsencode(name)) > 100:
        problem = "give a name of up to 100 letters; accented and non-Latin ones count as 2 to 4"
    else:
        return folder
    raise UserError(f"--run {name!r}: {problem}.")


def _latest() -> dict[str, str]:
    with contextlib.suppress(UserError):
        return read_json(_LATEST)
    return {}


def last_run(kind: str) -> tuple[str | None, str]:
    """The name of the run that later stages take, of `cv` or `any`, and why."""
    latest, usual = _latest(), "cross-validation" if kind == "cv" else "training"
    return latest.get(kind), latest.get(f"{kind} as") or f"the last {usual}"


def remember(run: Run, reason: str = "") -> None:
    """Makes it the run that later stages take. `reason` is for one that was not trained last."""
    keys = ["any", "cv"] if run.plan.kind == "cv" else ["any"]
    write_json(
        _LATEST, _latest() | dict.fromkeys(keys, run.name) | {f"{k} as": reason for k in keys}
    )


def renamed(name: str, new_name: str | None) -> None:
    """Later stages follow the run that they would take, or forget it if it is gone."""
    latest = _latest()
    for kind in [kind for kind in ("any", "cv") if latest.get(kind) == name]:
        latest[kind] = new_name or ""
        write_json(_LATEST, latest)


def open_run(run: Named | None = None, *, cross_validation: bool = False) -> Run:
    """A run by name or folder, or else the one that the last training command named."""
    if isinstance(run, Run):
        return run
    name, reason = (run, "") if run else last_run("cv" if cross_validation else "any")
    for folder in (ARTIFACTS / name, Path(name)) if name else ():
        if os.path.lexists(folder / "run.json"):
            if reason:
                note(f"Using {reason}, {name}; --run picks another.")
            return Run(folder)
    first = "train_cv.py (or `digits train-cv`)" if cross_validation else "train.py or train_cv.py"
    problem = (
        f"{ARTIFACTS / name}: no such run"
        if name
        else "No training command has named a run for this yet"
    )
    problem = "The run that was trained last has been removed" if name == "" else problem
    if others := [path.parent.name for path in sorted(ARTIFACTS.glob("[!.]*/run.json"))]:
        first += f", or give --run one of {', '.join(others[:10])}"
        first += f", or of {len(others) - 10} more that `digits runs` lists" if others[10:] else ""
    raise UserError(f"{problem}. Run {first}.")


def all_runs(names: str = "[!.]*") -> list[Run]:
    """Every run that opens; one damaged folder does not hide the others."""
    runs = []
    for path in sorted(ARTIFACTS.glob(f"{names}/run.json")):
        with contextlib.suppress(UserError):
            runs.append(Run(path.parent))
    return runs


def stored_folds(task: Task, count: int) -> np.ndarray | None:
    """Each row's fold in an earlier run on most of the same images, or -1 for a new row."""

    def preference(run: Run) -> tuple[bool, bool, str]:
        images = run.record["data"].get("digests", {}).get("images")
        is_same = images == task.images_digest or run.fingerprint == task.fingerprint
        return is_same, not run.inherited, run.record["created"]

    alike, seen = ("cv", count, task.group_by), set()
    for run in sorted(all_runs(), key=preference, reverse=True):
        if (run.plan.kind, run.plan.folds, run.group_by) == alike and run.fingerprint not in seen:
            with contextlib.suppress(UserError):
                keys = run.task.train_keys if run.is_earlier_format else run.split.keys
                if np.isin(keys, task.train_keys).mean() >= 0.5:
                    rows = rows_of(task.train_keys, keys)
                    return np.where(rows < 0, -1, run.folds[rows])
                seen.add(run.fingerprint)
    return None
