"""A comparison of runs or files, in words and as JSON."""

from ..analysis.comparison import Judgement
from ..analysis.training import Trained
from ..core import describe
from ..core.progress import duration
from ..store.run import Run
from .json_values import as_json, comparison_json, score_json
from .runs import what_differs
from .sentences import describe_collapses, describe_groups, describe_imports
from .wording import comparison_lines, counted, detail, table, value_in


def _about_the_rows(judgement: Judgement) -> list[str]:
    rows, lines = judgement.rows, []
    if isinstance(rows.owner, Run):
        if any(side.run and len(side.run.labels) != len(rows.labels) for side in judgement.sides):
            lines.append(
                f"All are scored on the {len(rows.labels):,} rows that they hold out alike."
            )
        if rows.seeds:
            lines.append(f"All are scored with {counted(rows.seeds, 'seed')}, to be alike.")
        if rows.relabelled:
            differing = counted(rows.relabelled, "row")
            lines.append(
                f"Their labels differ in {differing}; all are scored by {rows.owner.name}'s."
            )
        if any(side.run and "relabel" in side.run.plan.added.rows for side in judgement.sides):
            lines.append("All are scored by the data's own labels, not by those of --relabel.")
        lines += describe_groups(rows.owner)
    elif rows.owner is None:
        lines.append("Copies of one image count as separate rows. Give --data to have them found.")
    return lines


def _about_the_winner(judgement: Judgement) -> list[str]:
    if not (winner := judgement.winner):
        return []
    plain, corrected = (
        value_in(judgement.rows.metric, value)
        for value in (winner.side.score.value, winner.corrected)
    )
    if plain == corrected:
        return [
            f"The best, {winner.side.name}, scores {plain}, with or without the luck of the pick."
        ]
    return [
        f"The best, {winner.side.name}, scores {plain}. The best of {len(judgement.sides)} is "
        f"partly lucky; without that luck, expect {corrected}."
    ]


@describe.register
def _words(judgement: Judgement) -> str:
    sides, comparisons, metric = judgement.sides, judgement.comparisons, judgement.rows.metric
    rows = [
        [
            side.name,
            str(side.score),
            "" if side.by_seed is None else f"one seed {value_in(metric, side.by_seed.mean())}",
            "" if side.seconds is None else duration(side.seconds),
            what_differs(side.run) if side.run else "",
        ]
        for side in sides
    ]
    heading = (
        f"Test {metric.title} by {judgement.truth.file}"
        if judgement.truth
        else f"Out-of-fold (OOF) {metric.title}"
    )
    heading += ", and training time" * any(side.seconds is not None for side in sides)
    if judgement.is_ranking:
        order = ", best single seed first" if judgement.by_members else ", best first"
        heading += f"{order} (* could be the best)"
        marks = judgement.could_be_best
        rows = [["*" * mark, *row] for mark, row in zip(marks, rows, strict=True)]
    lines = [heading, table(rows), *_about_the_rows(judgement)]

    tests = dict.fromkeys(comparison.test for comparison in comparisons)
    family = len(sides) * (len(sides) - 1) // 2 if judgement.is_ranking else len(comparisons)
    if comparisons:
        lines.append("Is it real?")
        lines += [line for comparison in comparisons for line in comparison_lines(comparison)]
        if family > 1:
            lines += detail(f"Each p is Holm-adjusted over {counted(family, 'pair')}.")
    if "seed-aware" in tests and judgement.by_members:
        lines.append(
            "A run's score is of its seeds together. Gains and counts are of one typical seed."
        )
    if judgement.truth:
        lines.append("Choose between runs by their OOF scores: choosing by test labels flatters.")
    elif any(test != "seed-aware" for test in tests):
        lines.append(
            "For a blend, or a run with one seed, this judges these very models. "
            "Trained again, they may compare otherwise."
        )
    lines += [line for side in sides if side.run for line in describe_imports(side.run, side.name)]
    lines += _about_the_winner(judgement)
    left_out = [f"Left out {reason}." for reason in judgement.left_out]
    return "\n".join([*dict.fromkeys(lines), *left_out])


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
    if winner := judgement.winner:
        result |= {"best": winner.side.name, "corrected_score": winner.corrected}
    if not judgement.is_ranking:
        return result | {"sides": sides}
    marks = judgement.could_be_best
    ranking = [side | {"tied_with_best": m} for side, m in zip(sides, marks, strict=True)]
    return result | {"ranking": ranking, "left_out": judgement.left_out}


@describe.register
def _trained(trained: Trained) -> str:
    lines = [f"Left out, as its loss turned NaN: {name}" for name in trained.diverged]
    if trained.judgement:
        lines += [f"{run.name}: {line}" for run in trained.runs for line in describe_collapses(run)]
        lines += [
            str(trained.judgement),
            "Later stages take the one that scored best; --run picks another.",
        ]
    else:
        lines.append(str(trained.best))
    if trained.against_plain:
        flags = " and ".join(f"--{flag}" for flag in dict(trained.best.plan.added.flags))
        lines += [f"With {flags}, against the run without:", str(trained.against_plain)]
    return "\n".join(lines)


@as_json.register
def _trained_json(trained: Trained) -> dict:
    plain = as_json(trained.against_plain)["comparisons"] if trained.against_plain else []
    if not trained.judgement:
        return as_json(trained.best) | ({"comparisons": plain} if plain else {})
    runs = {"runs": [run.name for run in trained.runs], "diverged": trained.diverged}
    return runs | as_json(trained.judgement) | ({"against_plain": plain} if plain else {})
