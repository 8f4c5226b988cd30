"""Runs in a list, what was added to them, and what a budget bought: in words and as JSON."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path

from ..analysis.forecast import Spent
from ..analysis.inventory import Inventory, Listed, Tidied
from ..core import describe
from ..core.progress import duration
from ..store.run import Run
from .json_values import as_json, comparison_json, score_json
from .wording import counted, difference, score_in, table, value_in, verdict_word


def what_differs(run: Run) -> str:
    """From the named recipe, trained plainly on its data."""
    plan = run.plan
    if run.is_blended_by_hand:
        return f"blend of {len(run.parts)}, {run.weighting} weights"
    added = [f"--{flag} {Path(value).name}" for flag, value in plan.added.flags]
    if plan.added.is_import:
        return f"imported from {Path(plan.added.flags[0][1]).name}"
    base, changes = plan.origin
    words = [base, plan.recipe.model, *(f"{key}={value}" for key, value in changes.items())]
    words += added + (["--refit"] if plan.refit else [])
    return " ".join(filter(None, words)) + (f", seed {plan.seed}" if plan.seed else "")


def _age(seconds: float) -> str:
    for unit, length in (("d", 86_400), ("h", 3_600)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds / 60:.0f} min"


def _size(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"


def _split(run: Run) -> str:
    single = {"split": "one model, scored on a tenth", "all-rows": "one model, on all rows"}
    return single.get(run.plan.kind, f"{run.plan.folds}×{run.plan.seeds}")


def _row(listed: Listed, usual_source: str) -> list[str]:
    if not (run := listed.run):
        return [listed.name, listed.state, "", "", _size(listed.size), "", "", ""]
    score = "" if listed.state == "finished" else listed.state
    if listed.score:
        score = value_in(run.metric, listed.score.value)
        score += "" if run.metric_name == "accuracy" else f" {run.metric.title}"
    source = run.record["data"]["source"]
    return [
        listed.name,
        score,
        "" if listed.seconds is None else duration(listed.seconds),
        _age(listed.age or 0),
        _size(listed.size),
        "" if listed.leaderboard is None else f"{listed.leaderboard:.5f}",
        _split(run),
        what_differs(run) + ("" if source == usual_source else f", on {Path(source).name}"),
    ]


@describe.register
def _inventory(inventory: Inventory) -> str:
    if not inventory.runs:
        return "There are no runs in artifacts/ yet. `digits run` makes one."
    sources = Counter(own.run.record["data"]["source"] for own in inventory.runs if own.run)
    rows = [_row(own, max(sources, key=sources.__getitem__, default="")) for own in inventory.runs]
    header = [
        "run",
        "score",
        "training",
        "age",
        "size",
        "leaderboard",
        "folds×seeds",
        "what differs",
    ]
    header = [name if any(row[i] for row in rows) else "" for i, name in enumerate(header)]
    total = (
        f"{counted(len(rows), 'run')}, {_size(inventory.size)} in all, counting shared files once."
    )
    return f"{table([header, *rows])}\n{total} `digits compare` says which differences are real."


@as_json.register
def _inventory_json(inventory: Inventory) -> dict:
    runs = [
        {"run": own.name, "state": own.state, "seconds": own.seconds, "age_seconds": own.age}
        | {"bytes": own.size, "leaderboard": own.leaderboard}
        | ({"metric": own.run.metric_name, "differs": what_differs(own.run)} if own.run else {})
        | score_json("oof" if own.run and own.run.plan.kind == "cv" else "validation", own.score)
        for own in inventory.runs
    ]
    return {"runs": runs, "bytes": inventory.size}


@describe.register
def _tidied(tidied: Tidied) -> str:
    pairs = tidied.names.items()
    return "\n".join(f"Renamed {old} to {new}." if new else f"Removed {old}." for old, new in pairs)


@describe.register
def _spent(spent: Spent) -> str:
    blend, metric = spent.best, spent.best.metric
    lines = [f"Spent {duration(spent.seconds)} of {duration(spent.budget)}."]
    if spent.screened:
        rows = [
            [own.name, value_in(metric, own.score, 2), "dropped: clearly worse" * own.is_dropped]
            for own in spent.screened
        ]
        next(row for row in rows if not row[2])[2] = "taken"
        rows = [[name, score, fate or "no clear gain"] for name, score, fate in rows]
        lines += [
            f"Screened on {spent.screened_rows:,} rows ({metric.title} in the first fold):",
            table(rows),
        ]
    weights = dict(zip(blend.record["parts"], blend.shares[-1], strict=True))
    rows = [
        [
            side.name,
            value_in(metric, side.score.value),
            "" if side.run is blend else f"weight {weights.get(side.name, 0):.0%}",
            f"{verdict_word(found)}: {difference(found)}" if found else "",
        ]
        for side, found in zip(spent.tried, [None, *spent.comparisons], strict=True)
    ]
    lines += [f"Trained (OOF {metric.title}, and the verdict against the best before it):"]
    expected = score_in(metric, spent.expected, spent.interval, 2)
    more = "The same command with a larger --budget goes on from here."
    if spent.seconds < 0.9 * spent.budget:
        more = "It ended early: what is left to try did not fit, or would add nothing."
    return "\n".join([*lines, table(rows), f"On test rows like these, expect {expected}.", more])


@as_json.register
def _spent_json(spent: Spent) -> dict:
    budget = {
        "seconds": spent.budget,
        "spent": spent.seconds,
        "expected_score": spent.expected,
        "expected_interval": spent.interval,
        "screened": list(map(asdict, spent.screened)),
        "tried": [{"name": side.name} | score_json("oof", side.score) for side in spent.tried],
        "comparisons": list(map(comparison_json, spent.comparisons)),
    }
    return as_json(spent.best) | {"budget": budget}
