"""Averaging runs into a run."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..core.errors import UserError
from ..core.recipe import Recipe
from ..core.task import digest
from ..store.run import Run
from ..store.workspace import folder_for
from ..store.writing import copy_run, locked, write_run


def _identity(runs: Sequence[Run]) -> str:
    found = [_identity(r.parts) for r in runs if r.parts]
    found += [r.plan.identity(r.digests, r.plan.seeds) for r in runs if not r.parts]
    return digest(sorted(found))[:6]


def _would_lose_members(folder: Path, parts: Sequence[Run]) -> bool:
    """The same blend may be made again, also one that was cut off before its run.json."""
    if any(part.folder.resolve().is_relative_to(folder.resolve()) for part in parts):
        return True
    if (folder / "run.json").exists():
        there = Run(folder)
        return not there.is_blended_by_hand or _identity(there.parts) != _identity(parts)
    begun = {_identity([Run(file.parent)]) for file in folder.glob("parts/*/run.json")}
    return any(folder.glob("members/*")) or not begun <= {_identity([part]) for part in parts}


def blend(parts: Sequence[Run], name: str | None = None) -> Run:
    """Paired runs, with equal weights. The blend keeps copies, so it outlives its parts."""
    if len({_identity([part]) for part in parts}) < max(2, len(parts)):
        raise UserError("A blend takes two or more runs, each of them once.")
    newest = max(parts, key=lambda part: part.record["created"])  # it has the corrected labels
    for part in map(Run.require_finished, parts):
        if part.digests["images"] != newest.digests["images"] or part.classes != newest.classes:
            raise UserError(
                f"{part.name} has other rows or classes than {newest.name}. They can be compared, "
                "but not blended: train both on the same --data."
            )
    folder = folder_for(name or f"blend-{_identity(parts)}")
    with locked(folder):
        if _would_lose_members(folder, parts):
            raise UserError(f"{folder} already holds another run. Give another --run.")
        for index, part in enumerate(parts):
            copy_run(part, folder / "parts" / str(index))
        plan = replace(parts[0].plan, recipe=Recipe(name="blend"))
        device = ", ".join(dict.fromkeys(part.record["device"] for part in parts))
        run = write_run(folder, plan, newest.task, newest.split, device, [p.name for p in parts])
    run.models = tuple(model for part in parts for model in part.models)
    return run
