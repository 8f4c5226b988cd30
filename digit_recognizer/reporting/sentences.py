"""Results in words that a user can act on."""

from __future__ import annotations

import math
import shutil
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from ..stats import ALPHA
from ..stats.accuracy import Accuracy, commonest_confusions
from .collapses import describe_collapses
from .progress import duration

if TYPE_CHECKING:
    from ..runs.evaluation import Evaluation
    from ..runs.store import Run
    from ..runs.submitting import Submission
    from ..runs.trainer import Estimate
    from ..stats.paired import Comparison


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def table(rows: Iterable[Sequence[str]]) -> str:
    """Aligned columns. On a terminal that is too narrow, rows break between cells."""
    rows = list(rows)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    room = shutil.get_terminal_size().columns if sys.stdout.isatty() else math.inf
    lines = []
    for row in rows:
        lines.append(" ")
        for cell, width in zip(row, widths, strict=True):
            if lines[-1].strip() and len(lines[-1]) + width >= room:
                lines.append("     ")
            lines[-1] += f" {cell.ljust(width)}  " if width else ""
    return "\n".join(line.rstrip() for line in lines if line.strip())


def p_value(p: float) -> str:
    return "p < 0.0001" if p < 1e-4 else f"p = {p:.2g}" if abs(p - 0.05) > 0.005 else f"p = {p:.4f}"


def difference(comparison: Comparison) -> str:
    low, high = comparison.interval
    return f"{100 * comparison.difference:+.3f} pp [{100 * low:+.3f}, {100 * high:+.3f}]"


def verdict(comparison: Comparison) -> str:
    if comparison.verdict == "equivalent":
        return f"equivalent within ±{100 * comparison.margin:g} pp"
    if comparison.verdict == "inconclusive":
        caveat = "unadjusted" if comparison.unadjusted_p < ALPHA else "or more"
        return f"inconclusive: could see {100 * comparison.smallest_visible:.2f} pp {caveat}"
    return comparison.verdict


def comparison_cells(comparison: Comparison) -> list[str]:
    flips = f"fixed {comparison.fixed:,}, broke {comparison.broken:,}"
    return [
        comparison.name,
        flips,
        difference(comparison),
        p_value(comparison.p),
        verdict(comparison),
    ]


def describe_run(run: Run) -> str:
    plan = run.plan
    if missing := run.missing():
        return f"Run {run.name}: unfinished, with {counted(len(missing), 'member')} to train."
    what = f"a blend of {', '.join(run.record['parts'])}" if run.parts else plan.recipe.name
    what += f" with {plan.recipe.model}" if plan.recipe.model and not run.parts else ""
    head = f"Run {run.name} ({what}; its members took {duration(run.seconds)} in all)"
    if plan.recipe.average:
        head += f"\nWeights are averaged over the last {plan.recipe.average:.0%} of the epochs."
    if collapses := describe_collapses(run):
        head = f"{collapses}\n{head}"
    if plan.kind == "cv":
        split = f"{plan.folds} folds × {counted(plan.seeds, 'seed')}"
        return f"{head}\nOOF accuracy, {split}: {run.oof_accuracy}"
    (member,) = run.members.values()
    last = member.history[-1]
    if plan.kind == "all-rows":
        return f"{head}\nKept the last epoch, {last.number}. No rows were held out to score it."
    rows = len(member.oof)
    kept, final = (
        Accuracy(round((epoch.validation_accuracy or 0) * rows), rows)
        for epoch in (member.history[member.kept_epoch - 1], last)
    )
    kept_cells = [f"kept epoch {member.kept_epoch}", str(kept)]
    if plan.recipe.keep == "last":
        scores = [[*kept_cells, "steered by these rows" * plan.recipe.needs_validation]]
    else:
        scores = [
            [*kept_cells, "selected on these rows"],
            [f"last epoch {last.number}", str(final), ""],
        ]
    planned = plan.recipe.epochs_for(len(run.folds) - rows)
    if last.number < planned:
        annealed = "annealed, and " * (plan.recipe.schedule == "onecycle")
        head += f"\nPatience ran out: it {annealed}stopped after {last.number} of {planned} epochs."
    return f"{head}\nValidation accuracy\n{table(scores)}"


def describe_evaluation(evaluation: Evaluation) -> str:
    run, classes = evaluation.run, evaluation.run.competition.classes
    breakdown = [
        ["by seed", "  ".join(f"{a.value:.3%}" for a in evaluation.by_seed)],
        ["by fold", "  ".join(f"{a.value:.3%}" for a in evaluation.by_fold)],
    ]
    if run.parts:
        breakdown.append(["by part", "  ".join(f"{p.oof_accuracy.value:.3%}" for p in run.parts)])
    lines = [
        describe_run(run),
        table(breakdown),
        "Does it help? (exact McNemar, Holm-adjusted p, 95% intervals)",
        table(map(comparison_cells, evaluation.comparisons)),
    ]
    if run.parts:
        lines.append("Here a seed is an ensemble already: it has a member from each part.")
    largest = evaluation.confusion.sum(1).max() / evaluation.accuracy.rows
    if evaluation.accuracy.interval[0] <= largest:
        lines.append(f"Always answering the largest class would score {largest:.3%}.")
    if confusions := commonest_confusions(evaluation.confusion):
        listed = ", ".join(f"{classes[i]} as {classes[j]} ({count})" for i, j, count in confusions)
        lines.append(f"Most confused: {listed}.")
    if evaluation.consensus_errors is None:
        lines.append(
            "With one seed there is no ensemble of seeds to judge; --seeds 2 adds the second."
        )
    else:
        lines.append(
            f"Consensus errors: all seeds give the same wrong answer on "
            f"{counted(len(evaluation.consensus_errors), 'row')}. It is no noise rate."
        )
    return "\n".join(lines)


def describe_test_accuracy(accuracy: Accuracy) -> str:
    return f"Test accuracy by the answer key, all members averaged: {accuracy}"


def describe_submission(submission: Submission) -> str:
    source = "1 model" if submission.members == 1 else f"all {submission.members} members averaged"
    text = (
        f"Wrote {submission.path}: {submission.rows:,} rows from {source}, "
        f"{'with' if submission.tta else 'without'} TTA, {submission.reason}."
    )
    accuracy = submission.test_accuracy
    return f"{text}\nIts test accuracy by the answer key: {accuracy}" if accuracy else text


def describe_estimate(estimate: Estimate) -> str:
    if not estimate.members:
        return "Every member is trained already."
    return (
        f"About {duration(estimate.seconds)} for {counted(estimate.members, 'member')}, "
        f"{estimate.jobs} at a time on {estimate.device}. Nothing was saved."
    )
