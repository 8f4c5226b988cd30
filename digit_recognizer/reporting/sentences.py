"""Results in words that a user can act on."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from ..stats import ALPHA
from ..stats.accuracy import Accuracy, commonest_confusions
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
    rows = list(rows)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    padded = ([cell.ljust(w) for cell, w in zip(row, widths, strict=True)] for row in rows)
    return "\n".join(("  " + "   ".join(cells)).rstrip() for cells in padded)


def p_value(p: float) -> str:
    return "p < 0.0001" if p < 1e-4 else f"p = {p:.2g}" if abs(p - 0.05) > 0.005 else f"p = {p:.4f}"


def difference(comparison: Comparison) -> str:
    low, high = comparison.interval
    return f"{100 * comparison.difference:+.3f} pp [{100 * low:+.3f}, {100 * high:+.3f}]"


def verdict(comparison: Comparison) -> str:
    if comparison.verdict == "equivalent":
        return f"equivalent within ±{100 * comparison.margin:g} pp"
    if comparison.verdict == "inconclusive":
        visible = f"could see {100 * comparison.smallest_visible:.2f} pp or more"
        if comparison.unadjusted_p < ALPHA:
            return f"inconclusive once adjusted: alone it {visible}"
        return f"inconclusive: {visible}"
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
    head = f"Run {run.name} ({what}; {duration(run.seconds)} of training)"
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
    scores = [
        [f"kept epoch {member.kept_epoch}", str(kept), "selected on these rows, so a little high"],
        [f"last epoch {last.number}", str(final), ""],
    ]
    return f"{head}\nValidation accuracy\n{table(scores)}"


def describe_evaluation(evaluation: Evaluation) -> str:
    run, classes = evaluation.run, evaluation.run.competition.classes
    parts = [
        ["by seed", "  ".join(f"{a.value:.3%}" for a in evaluation.by_seed)],
        ["by fold", "  ".join(f"{a.value:.3%}" for a in evaluation.by_fold)],
    ]
    lines = [
        describe_run(run),
        table(parts),
        "Does it help? (exact McNemar, Holm-adjusted p, 95% intervals)",
        table(map(comparison_cells, evaluation.comparisons)),
    ]
    if confusions := commonest_confusions(evaluation.confusion):
        listed = ", ".join(f"{classes[i]} as {classes[j]} ({count})" for i, j, count in confusions)
        lines.append(f"Most confused: {listed}.")
    if evaluation.consensus_errors is None:
        lines.append("With one seed there is no ensemble to judge; --seeds 2 adds the second.")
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
