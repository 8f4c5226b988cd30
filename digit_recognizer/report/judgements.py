"""A comparison of runs or files, in words and as JSON."""

from ..analysis.comparison import Judgement, Side, Trained
from ..core import describe
from ..core.progress import duration
from ..store.run import Run
from .json_values import as_json, comparison_json, score_json
from .sentences import describe_collapses, describe_groups
from .wording import comparison_cells, counted, table, value_in


def _recipe(side: Side) -> str:
    if side.run is None:
        return ""
    if side.run.is_blended_by_hand:
        return f"blend of {len(side.run.parts)}"
    plan, (base, changes) = side.run.plan, side.run.plan.origin
    words = [base, plan.recipe.model, *(f"{key}={value}" for key, value in changes.items())]
    return " ".join(filter(None, words)) + f", seed {plan.seed}" * bool(plan.seed)


def _about_the_rows(judgement: Judgement) -> list[str]:
    rows, lines = judgement.rows, []
    if isinstance(rows.owner, Run):
        if any(side.run and len(side.run.labels) != len(rows.labels) for side in judgement.sides):
            lines.append(
                f"All are scored on the {len(rows.labels):,} rows that they hold out alike."
            )
        if rows.relabelled:
            differing = counted(rows.relabelled, "row")
            lines.append(
                f"Their labels differ in {differing}; all are scored by {rows.owner.name}'s."
            )
        lines += describe_groups(rows.owner)
    elif rows.owner is None:
        lines.append("Each row counts alone. With their images as --data, copies would count once.")
    return lines


def _tied_with_best(judgement: Judgement) -> list[bool]:
    return [True] + [comparison.verdict != "worse" for comparison in judgement.comparisons]


@describe.register
def _words(judgement: Judgement) -> str:
    sides, comparisons, metric = judgement.sides, judgement.comparisons, judgement.rows.metric
    rows = [
        [
            side.name,
            str(side.score),
            "" if side.by_seed is None else f"members {value_in(metric, side.by_seed.mean())}",
            "" if side.seconds is None else duration(side.seconds),
            _recipe(side),
        ]
        for side in sides
    ]
    heading = (
        f"Test {metric.title} by {judgement.truth.file}"
        if judgement.truth
        else f"OOF {metric.title}"
    )
    heading += ", and cost" * any(side.run for side in sides)
    if judgement.is_ranking:
        order = ", best `members` first" if judgement.by_members else ", best first"
        heading += f"{order} (* cannot be told from the best)"
        marks = _tied_with_best(judgement)
        rows = [["*" * mark, *row] for mark, row in zip(marks, rows, strict=True)]
    lines = [heading, table(rows), *_about_the_rows(judgement)]

    tests = dict.fromkeys(comparison.test for comparison in comparisons)
    family = len(sides) * (len(sides) - 1) // 2 if judgement.is_ranking else len(comparisons)
    if comparisons:
        adjusted = f", p Holm-adjusted over {counted(family, 'pair')}" * (family > 1)
        lines.append(f"Is it real? ({' and '.join(tests)} test{adjusted}, 95% intervals)")
        lines.append(table(map(comparison_cells, comparisons)))
    if "seed-aware" in tests and judgement.by_members:
        lines.append("Differences and counts are those of `members`, a run's average model.")
    if any(test != "seed-aware" for test in tests):
        caveat = "these predictions alone, not the recipes behind them"
        lines.append(
            f"This judges {caveat}. Choose by OOF, not by an answer key."
            if judgement.truth
            else f"For a blend, or a run with one seed, this judges {caveat}."
        )
    return "\n".join(lines + [f"Left out {reason}." for reason in judgement.left_out])


@as_json.register
def _json(judgement: Judgement) -> dict:
    kind = "test" if judgement.truth else "oof"
    sides = [
        {"name": side.name, "seconds": side.seconds}
        | score_json(kind, side.score)
        | ({} if side.by_seed is None else {"members": float(side.by_seed.mean())})
        for side in judgement.sides
    ]
    result: dict = {
        "metric": judgement.rows.metric.name,
        "comparisons": [
            {"a": a.name, "b": b.name, "seconds_a": a.seconds, "seconds_b": b.seconds}
            | comparison_json(comparison)
            for (a, b), comparison in zip(judgement.pairs, judgement.comparisons, strict=True)
        ],
    }
    if not judgement.is_ranking:
        return result | {"sides": sides}
    marks = _tied_with_best(judgement)
    ranking = [side | {"tied_with_best": m} for side, m in zip(sides, marks, strict=True)]
    return result | {"ranking": ranking, "left_out": judgement.left_out}


@describe.register
def _trained(trained: Trained) -> str:
    lines = [f"Left out, as its loss turned NaN: {name}" for name in trained.diverged]
    if not trained.judgement:
        return "\n".join([*lines, str(trained.best)])
    lines += [f"{run.name}: {line}" for run in trained.runs for line in describe_collapses(run)]
    best = f"Later stages take the one that scored best, {trained.best.name}; --run picks another."
    return "\n".join([*lines, str(trained.judgement), best])


@as_json.register
def _trained_json(trained: Trained) -> dict:
    if not trained.judgement:
        return as_json(trained.best)
    runs = {"runs": [run.name for run in trained.runs], "diverged": trained.diverged}
    return runs | {"best": trained.best.name} | as_json(trained.judgement)
