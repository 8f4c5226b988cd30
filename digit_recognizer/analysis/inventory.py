"""Every run under artifacts/, at a glance."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from ..core import ARTIFACTS, Result
from ..core.errors import UserError
from ..core.files import read_json
from ..stats.metrics import Scored
from ..store.run import Run
from .evaluation import validation_score


@dataclass(frozen=True)
class Listed:
    name: str
    size: int  # bytes
    run: Run | None = None  # None if it does not open
    state: str = "damaged"
    age: float | None = None  # seconds
    score: Scored | None = None
    seconds: float | None = None
    leaderboard: float | None = None  # of its latest submission that Kaggle scored


@dataclass(frozen=True, repr=False)
class Inventory(Result):
    runs: list[Listed]
    size: int  # of all, with the files that they share counted once


@dataclass(frozen=True, repr=False)
class Tidied(Result):
    names: dict[str, str | None]  # each run's new name, or None if it was removed


def _files(folder: Path) -> dict[tuple[int, int], int]:
    found = (file.stat() for file in folder.rglob("*") if file.is_file())
    return {(file.st_dev, file.st_ino): file.st_size for file in found}


def _leaderboard(run: Run) -> float | None:
    records = (read_json(file) for file in run.folder.glob("submissions/*.json"))
    sent = [s for record in records for s in record.get("kaggle", [])]
    scored = [(s["recorded"], s["public_score"]) for s in sent if s["public_score"] is not None]
    return max(scored)[1] if scored else None


def _listed(folder: Path, size: int) -> Listed:
    try:
        run = Run(folder)
        age = (datetime.now(UTC) - datetime.fromisoformat(run.record["created"])).total_seconds()
        if run.missing():
            return Listed(folder.name, size, run, "unfinished", age)
        score = run.oof_score if run.plan.kind == "cv" else None
        score = validation_score(run) if run.plan.kind == "split" else score
        seconds = None if run.plan.added.is_import else run.seconds
        return Listed(folder.name, size, run, "finished", age, score, seconds, _leaderboard(run))
    except UserError:
        return Listed(folder.name, size)


def inventory() -> Inventory:
    """The newest first."""
    files = {path.parent: _files(path.parent) for path in ARTIFACTS.glob("[!.]*/run.json")}
    listed = [_listed(folder, sum(own.values())) for folder, own in sorted(files.items())]
    distinct = {file: size for own in files.values() for file, size in own.items()}
    return Inventory(sorted(listed, key=lambda one: one.age or 0), sum(distinct.values()))
