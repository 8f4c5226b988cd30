"""A comparison of runs or files: in words, as JSON and as figures."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ..training.named_recipes import origin
from .json_values import comparison_json
from .progress import duration
from .sentences import comparison_cells, counted, table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from ..runs.comparison import Judgement, Side

FLIPS_SHOWN = 20


def _recipe(side: Side) -> str:
    if side.run is None:
        return ""
    if side.run.parts and not side.run.is_named_blend:
        return f"blend of {len(side.run.parts)}"
    plan = side.run.plan
    base, changes = origin(plan.recipe, [part.plan.recipe for part in side.run.parts])
    words = [base, plan.recipe.model, *(f"{key}={value}" for key, value in changes.items())]
    return " ".join(filter(None, words)) + f", seed {plan.seed}" * bool(plan.seed)


def _tied_with_best(judgement: Judgement) -> list[bool]:
    return [True] + [comparison.verdict != "worse" for comparison in judgement.comparisons]


def describe_judgement(judgement: Judgement) -> str:
    sides, comparisons = judgement.sides, judgement.comparisons
    rows = [
        [
            side.name,
            str(side.accuracy),
            "" if side.correct_by_seed is None else f"members {side.correct_by_seed.mean():.3%}",
            "" if side.seconds is None else duration(side.seconds),
            _recipe(side),
        ]
        for side in sides
    ]
    heading = f"Test accuracy by {judgement.truth.file}" if judgement.truth else "OOF accuracy"
    heading += ", and cost" * any(side.run for side in sides)
    if judgement.is_ranking:
        heading += " (* cannot be told from the best)"
        marks = _tied_with_best(judgement)
        rows = [["*" * mark, *row] for mark, row in zip(marks, rows, strict=True)]
    lines = [heading, table(rows)]

    tests = dict.fromkeys(comparison.test for comparison in comparisons)
    family = len(sides) * (len(sides) - 1) // 2 if judgement.is_ranking else len(comparisons)
    if comparisons:
        adjusted = f", p Holm-adjusted over {counted(family, 'pair')}" * (family > 1)
        lines.append(f"Is it real? ({' and '.join(tests)} test{adjusted}, 95% intervals)")
        lines.append(table(map(comparison_cells, comparisons)))
    if "seed-aware" in tests:
        lines.append(
            "Differences are between the `members` averages; flips are the seed ensembles'."
        )
    if "exact McNemar" in tests:
        caveat = "these predictions alone, not the recipes behind them"
        lines.append(
            f"This judges {caveat}. Choose by OOF, not by an answer key."
            if judgement.truth
            else f"For a blend, or a run with one seed, this judges {caveat}."
        )
    return "\n".join(lines + [f"Left out {reason}." for reason in judgement.left_out])


def judgement_json(judgement: Judgement) -> dict:
    kind = "test_accuracy" if judgement.truth else "oof_accuracy"
    sides = [
        {"name": s.name, kind: s.accuracy.value, "seconds": s.seconds} for s in judgement.sides
    ]
    result: dict = {
        "comparisons": [
            {"a": a.name, "b": b.name, "seconds_a": a.seconds, "seconds_b": b.seconds}
            | comparison_json(comparison)
            for (a, b), comparison in zip(judgement.pairs, judgement.comparisons, strict=True)
        ]
    }
    if not judgement.is_ranking:
        return result | {"sides": sides}
    marks = _tied_with_best(judgement)
    ranking = [side | {"tied_with_best": m} for side, m in zip(sides, marks, strict=True)]
    return result | {"ranking": ranking, "left_out": judgement.left_out}


def judgement_figures(judgement: Judgement) -> dict[str, Figure]:
    from .drawing import GREEN, RED, image_grid
    from .run_figures import intervals_figure

    if not judgement.comparisons:
        return {}
    pairs, comparisons = judgement.pairs, judgement.comparisons
    title, named = "The blend against each part", comparisons
    if all(a is pairs[0][0] for a, _ in pairs):
        title = f"Against {pairs[0][0].name}"
        named = [replace(c, name=b.name) for c, (_, b) in zip(comparisons, pairs, strict=True)]
    figures = {"compare_intervals": intervals_figure(title, named[:40])}

    if judgement.images is not None:
        (a, b), comparison = max(
            zip(pairs, comparisons, strict=True), key=lambda both: both[1].difference
        )
        fixed = np.flatnonzero(b.correct & ~a.correct)[:FLIPS_SHOWN]
        rows = np.hstack([fixed, np.flatnonzero(a.correct & ~b.correct)[:FLIPS_SHOWN]])
        figures["compare_flips"] = image_grid(
            f"{comparison.name}\nfixed {comparison.fixed:,} (green), broke {comparison.broken:,} "
            f"(red); up to {FLIPS_SHOWN} of each are shown",
            judgement.images[rows],
            [f"{a.predicted[r]} → {b.predicted[r]}\nlabel {judgement.labels[r]}" for r in rows],
            colours=[GREEN if b.correct[row] else RED for row in rows],
        )
    return figures
