"""Finding runs under artifacts/."""

import contextlib
import json
import re
from pathlib import Path

from ..errors import UserError
from ..files import write_json
from .store import Run

ARTIFACTS = Path("artifacts")
_LATEST = ARTIFACTS / ".latest.json"


def folder_for(name: str) -> Path:
    if not re.fullmatch(r"[^./\\\x00-\x1f][^/\\\x00-\x1f]{0,99}", name):
        raise UserError(
            f"--run {name!r}: give a name of up to 100 characters, with no slash or leading dot."
        )
    return ARTIFACTS / name


def _latest() -> dict[str, str]:
    with contextlib.suppress(OSError, ValueError):
        return json.loads(_LATEST.read_bytes())
    return {}


def remember(run: Run) -> None:
    keys = ["any", "cv"] if run.plan.kind == "cv" else ["any"]
    write_json(_LATEST, _latest() | dict.fromkeys(keys, run.name))


def open_run(run: "Run | str | Path | None" = None, *, cross_validation: bool = False) -> Run:
    """A run by name or folder, or else the one that the last training command named."""
    if isinstance(run, Run):
        return run
    name = run or _latest().get("cv" if cross_validation else "any")
    for folder in (ARTIFACTS / name, Path(name)) if name else ():
        if (folder / "run.json").exists():
            return Run(folder)
    first = "train_cv.py (or `digits train-cv`)" if cross_validation else "train.py or train_cv.py"
    problem = (
        f"{ARTIFACTS / name}: no such run" if name else "Nothing has been trained for this yet"
    )
    if others := [path.parent.name for path in sorted(ARTIFACTS.glob("[!.]*/run.json"))]:
        first += f", or name one of {', '.join(others[:10])}"
    raise UserError(f"{problem}. Run {first}.")


def all_runs() -> list[Run]:
    """Every run that opens; one damaged folder does not hide the others."""
    runs = []
    for path in sorted(ARTIFACTS.glob("[!.]*/run.json")):
        with contextlib.suppress(UserError):
            runs.append(Run(path.parent))
    return runs
