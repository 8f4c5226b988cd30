"""Averaging runs into a run."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..errors import UserError
from ..files import write_atomically
from ..training.recipe import Recipe
from .store import Run, locked
from .workspace import folder_for


def _identity(runs: Sequence[Run]) -> str:
    parts = [
        _identity(run.parts)
        if run.parts
        else f"{run.plan.default_name(run.fingerprint)}×{run.plan.seeds}"
        for run in runs
    ]
    return hashlib.sha256(" ".join(sorted(parts)).encode()).hexdigest()[:6]


def _copy(run: Run, folder: Path) -> None:
    for index, part in enumerate(run.parts):
        _copy(part, folder / "parts" / str(index))
    for stale in folder.glob("members/*"):
        stale.unlink()
    for pattern in ("data.npz", "folds.npz", "members/*.safetensors", "run.json"):
        for file in run.folder.glob(pattern):
            write_atomically(folder / file.relative_to(run.folder), file.read_bytes())


def blend(parts: Sequence[Run], name: str | None = None) -> Run:
    """Paired runs, with equal weights. The blend keeps copies, so it outlives its parts."""
    if len({_identity([part]) for part in parts}) < max(2, len(parts)):
        raise UserError("A blend takes two or more runs, each of them once.")
    for part in parts:
        part.require_finished()
    folder = folder_for(name or f"blend-{_identity(parts)}")
    with locked(folder):
        if _would_lose_members(folder, parts):
            raise UserError(f"{folder} already holds another run. Give another --run.")
        for index, part in enumerate(parts):
            _copy(part, folder / "parts" / str(index))
        run = write_blend(folder, parts)
    run.models = tuple(model for part in parts for model in part.models)
    return run


def _would_lose_members(folder: Path, parts: Sequence[Run]) -> bool:
    """The same blend may be made again, also one that was cut off before its run.json."""
    if any(part.folder.resolve().is_relative_to(folder.resolve()) for part in parts):
        return True
    if (folder / "run.json").exists():
        there = Run(folder)
        return there.is_named_blend or _identity(there.parts) != _identity(parts)
    begun = {_identity([Run(file.parent)]) for file in folder.glob("parts/*/run.json")}
    return not begun <= {_identity([part]) for part in parts}


def write_blend(folder: Path, parts: Sequence[Run], recipe: str = "blend") -> Run:
    """Makes a run of a folder that holds the parts already."""
    first, seeds = parts[0], min(part.plan.seeds for part in parts)
    plan = replace(first.plan, recipe=Recipe(name=recipe), seeds=seeds)
    device = ", ".join(dict.fromkeys(part.record["device"] for part in parts))
    return Run.write(folder, plan, first.competition, first.folds, device=device, parts=parts)
