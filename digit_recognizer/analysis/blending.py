"""Averaging runs into a run."""

import math
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..core.errors import UserError
from ..core.files import write_json
from ..core.plan import Added
from ..core.progress import note
from ..core.recipe import Recipe
from ..core.task import digest
from ..stats.blending import beats_equal, fitted_shares
from ..store.run import Run
from ..store.workspace import folder_for
from ..store.writing import copy_run, locked, write_run

Weights = str | Sequence[float] | None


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


def _given_shares(weights: str | Sequence[float], parts: int) -> list[float]:
    try:
        shares = list(map(float, weights.split(",") if isinstance(weights, str) else weights))
    except ValueError:
        shares = []
    if len(shares) != parts or not 0 < sum(shares) < math.inf or min(shares) < 0:
        raise UserError(
            f"--weights {weights}: give equal, fitted, or a number of 0 or more for each of the "
            f"{parts} runs, such as {','.join(['2'] + ['1'] * (parts - 1))}."
        )
    return shares


def _weights(parts: Sequence[Run], judge: Run, asked: Weights) -> dict | None:
    """As run.json has them; None for equal ones. `judge` has the labels and the metric."""
    kind = asked.strip().lower() if isinstance(asked, str) else None
    if kind == "equal":
        return None
    if asked is not None and kind != "fitted":
        return {"kind": "given", "shares": _given_shares(asked, len(parts))}
    if not all(np.array_equal(part.folds, judge.folds) for part in parts):
        note("The weights are equal: fitting them needs runs whose folds agree in every row.")
        return None
    rows = judge.labels, np.array([part.oof for part in parts])
    shares = fitted_shares(judge.metric, *rows, judge.folds)
    if kind or beats_equal(judge.metric, *rows, shares, judge.folds, judge.split.groups):
        return {"kind": "fitted", "shares": shares.round(6).tolist()}
    return None


def _write(
    folder: Path, parts: Sequence[Run], judge: Run, name: str, weights: dict | None, added: Added
) -> Run:
    """The blend keeps copies, so it outlives its parts."""
    for index, part in enumerate(parts):
        copy_run(part, folder / "parts" / str(index))
    plan = replace(parts[0].plan, recipe=Recipe(name=name), refit=0, added=added)
    device = ", ".join(dict.fromkeys(part.record["device"] for part in parts))
    with_additions = [part for part in parts if part.plan.added.digest]
    known = max(own.task.test_images_known for own in (judge, *with_additions))
    corrected = judge.corrected if added.flags else None
    task = replace(judge.task, corrected=corrected, test_images_known=known)
    run = write_run(folder, plan, task, judge.split, device, [p.name for p in parts], weights)
    run.models = tuple(model for part in parts for model in part.models)
    return run


def blend(parts: Sequence[Run], name: str | None = None, asked: Weights = None) -> Run:
    """Of paired runs. Unless asked, the weights are fitted where equal ones do less well."""
    if len({_identity([part]) for part in parts}) < max(2, len(parts)):
        raise UserError("A blend takes two or more runs, each of them once.")
    newest = max(parts, key=lambda part: part.record["created"])  # it has the corrected labels
    for part in map(Run.require_finished, parts):
        if part.digests["images"] != newest.digests["images"] or part.classes != newest.classes:
            raise UserError(
                f"{part.name} has other rows or classes than {newest.name}. They can be compared, "
                "but not blended: train both on the same --data."
            )
    weights = _weights(parts, newest, asked)
    ending = "" if asked is None else f"-{digest(weights)[:3]}"
    folder = folder_for(name or f"blend-{_identity(parts)}{ending}")
    with locked(folder):
        if _would_lose_members(folder, parts):
            raise UserError(f"{folder} already holds another run. Give another --run.")
        return _write(folder, parts, newest, "blend", weights, Added())


def weighed(run: Run) -> Run:
    """A named blend that has just been trained, with its weights."""
    if not run.parts or run.missing() or not (weights := _weights(run.parts, run, None)):
        return run
    write_json(run.folder / "run.json", run.record | {"weights": weights})
    found = Run(run.folder)
    found.models = run.models
    return found


def blend_again(runs: Sequence[Run], name: str, identity: str) -> Run:
    """A budget's blend, made anew of those runs that earn a weight in some fold."""
    judge, folder = runs[-1], folder_for(name)
    shares = np.array((_weights(runs, judge, "fitted") or {})["shares"])
    parts = [runs[i] for i in np.flatnonzero(shares.any(0)).tolist()]
    weights = {"kind": "fitted", "shares": shares[:, shares.any(0)].tolist()}
    added = replace(judge.plan.added, digest=identity)
    with locked(folder):
        (folder / "run.json").unlink(missing_ok=True)
        shutil.rmtree(folder / "parts", ignore_errors=True)
        return _write(folder, parts, judge, "budget", weights, added)
