"""Figures of trained runs."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..analysis.collapses import rate_cuts, run_collapses
from ..analysis.comparison import Judgement
from ..analysis.evaluation import Evaluation, validation
from ..analysis.suspects import probability_of
from ..analysis.training import Trained
from ..stats.decisions import likeliest_of
from ..stats.metrics import Metric
from ..stats.paired import Comparison
from ..stats.scores import accuracy
from ..store.run import Run
from .drawing import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    RED,
    class_ticks,
    figures_of,
    image_grid,
    literal,
    new_figure,
)
from .wording import shortened, unit_of, verdict_word

FLIPS_SHOWN = 20
VERDICT_COLOURS = {"better": GREEN, "worse": RED, "equivalent": BLUE, "inconclusive": GREY}


def curves_figure(run: Run) -> Figure:
    figure, (loss, error, rate) = new_figure(f"Training of {run.name}", 11, 3.4, columns=3)
    members = run.trained_by_steps
    focused = any(source.plan.recipe.focus for source, _ in run.sources)
    style = {"marker": ".", "linewidth": 1.2, "alpha": 1 if len(members) == 1 else 0.5}
    for member in members:
        history = member.history
        epochs = [epoch.number for epoch in history]
        name = "training, as drawn" + " (mostly hard rows)" * focused
        loss.plot(epochs, [e.loss for e in history], color=BLUE, label=name, **style)
        error.plot(epochs, [100 * (1 - e.accuracy) for e in history], color=BLUE, **style)
        rate.plot(epochs, [e.rate for e in history], color=GREY, **style)
        if history[0].validation_accuracy is not None:
            losses = [e.validation_loss for e in history]
            errors = [100 * (1 - (e.validation_accuracy or 0)) for e in history]
            loss.plot(epochs, losses, color=ORANGE, label="validation", **style)
            error.plot(epochs, errors, color=ORANGE, **style)
            error.axvline(member.kept_epoch, color=GREEN, linestyle=":", label="kept epoch")
    for _, _, collapse in run_collapses(run):
        mark = {"marker": "o", "markersize": 11, "fillstyle": "none", "mew": 1.5, "ls": ""}
        loss.plot(collapse.epoch, collapse.losses[1], color=RED, label="collapse", **mark)
        error.plot(collapse.epoch, 100 * (1 - collapse.accuracies[1]), color=RED, **mark)
    for number in rate_cuts(run):
        for panel in (loss, error):
            panel.axvline(number - 0.5, color=GREY, ls="--", lw=0.8, label="rate halved")
    for panel, title in ((loss, "Loss"), (error, "Errors, %"), (rate, "Rate at the epoch's end")):
        panel.set(title=title, xlabel="epoch", ylim=(0, None))
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    lines = {line.get_label(): line for line in [*loss.lines, *error.lines]}
    named = [line for label, line in lines.items() if not label.startswith("_")]
    figure.legend(handles=named, loc="outside lower center", ncols=5, frameon=False)
    return figure


def predictions_figure(title: str, run: Run, rows: np.ndarray, probabilities: np.ndarray) -> Figure:
    """The given training rows, with their calibrated probabilities."""
    task, predicted = run.task, likeliest_of(run.labels, probabilities)
    given, guessed = task.names(run.labels[rows]), task.names(predicted)
    gap = "\n" if max(map(len, run.classes)) > 3 else " "
    captions = [
        f"{label}{gap}read as {guess}\n{min(confidence, 0.999):.1%} sure\nrow {row + 1}"
        for row, label, guess, confidence in zip(
            rows, given, guessed, probability_of(predicted, probabilities), strict=True
        )
    ]
    colours = [GREEN if right else RED for right in given == guessed]
    return image_grid(title, task.train_source[rows], captions, colours=colours)


def worst_errors(labels: np.ndarray, probabilities: np.ndarray, most: int = 30) -> np.ndarray:
    wrong = np.flatnonzero(~accuracy(labels, likeliest_of(labels, probabilities)))
    return wrong[np.argsort(probability_of(labels, probabilities)[wrong], kind="stable")][:most]


@figures_of.register
def _trained(trained: Trained) -> dict[str, Figure]:
    if (run := trained.best).plan.kind == "cv":
        return figures_of(trained.judgement or trained.against_plain)
    figures = {"train_curves": curves_figure(run)} if run.trained_by_steps else {}
    if np.sum(run.folds == 0) > 1:
        rows, calibrated = validation(run)
        sample = np.unique(np.linspace(0, len(rows) - 1, 30).astype(int))
        worst = worst_errors(run.labels[rows], calibrated)
        for name, title, shown in (
            ("train_predictions", "Sample predictions on the validation rows", sample),
            ("train_errors", "The worst errors on the validation rows", worst),
        ):
            figures[name] = predictions_figure(title, run, rows[shown], calibrated[shown])
    return figures


def intervals_figure(title: str, metric: Metric, comparisons: Sequence[Comparison]) -> Figure:
    figure, axes = new_figure(title, 9, 1.7 + 0.5 * len(comparisons))
    scale, unit = unit_of(metric.name)
    margin = scale * comparisons[0].margin
    axes.axvspan(-margin, margin, color=BLUE, alpha=0.08, linewidth=0)
    axes.axvline(0, color="black", linewidth=0.8)
    for y, comparison in enumerate(comparisons):
        colour = VERDICT_COLOURS[comparison.verdict]
        for interval, width in ((comparison.interval, 1.5), (comparison.interval_90, 4)):
            axes.hlines(y, *(scale * np.array(interval)), color=colour, linewidth=width)
        axes.plot(scale * comparison.difference, y, "o", color=colour, markersize=9, mec="white")
        place = axes.get_yaxis_transform()
        axes.text(1.01, y, verdict_word(comparison), color=colour, va="center", transform=place)
    axes.set_yticks(range(len(comparisons)), [literal(shortened(c.name, 44)) for c in comparisons])
    axes.set_ylim(len(comparisons) - 0.5, -0.5)
    axes.set_xlabel(
        f"gain in {metric.title}{unit and ', in percentage'}{unit}\n"
        f"thin line: 95% interval; thick: 90%; shaded: too small to matter (±{margin:g})"
    )
    return figure


def confusion_figure(counts: np.ndarray, classes: Sequence[str]) -> Figure:
    side = min(4 + len(classes) / 6, 10)
    figure, axes = new_figure("Out-of-fold errors", side, side)
    errors = counts * (1 - np.eye(len(counts), dtype=int))
    axes.imshow(errors, cmap="Blues", vmin=0, vmax=max(1, errors.max()))
    for i, j in np.argwhere(errors) if len(classes) <= 30 else ():
        colour = "white" if errors[i, j] > 0.6 * errors.max() else "black"
        axes.text(j, i, errors[i, j], ha="center", va="center", fontsize=8, color=colour)
    axes.set(xlabel="predicted", ylabel="label")
    for axis in (axes.xaxis, axes.yaxis):
        class_ticks(axis, classes)
    return figure


@figures_of.register
def _evaluation(evaluation: Evaluation) -> dict[str, Figure]:
    run, calibrated = evaluation.run, evaluation.calibrated
    worst = worst_errors(run.labels, calibrated)
    figures = {}
    if comparisons := evaluation.comparisons:
        title = "Do TTA and ensembling help?"
        figures["cv_verdicts"] = intervals_figure(title, run.metric, comparisons)
    if run.trained_by_steps:
        figures["cv_curves"] = curves_figure(run)
    if evaluation.confusion.size:
        figures["cv_confusion"] = confusion_figure(evaluation.confusion, run.classes)
    title = "The worst out-of-fold errors"
    return figures | {"cv_errors": predictions_figure(title, run, worst, calibrated[worst])}


@figures_of.register
def _judgement(judgement: Judgement) -> dict[str, Figure]:
    if not judgement.comparisons:
        return {}
    pairs, comparisons = judgement.pairs, judgement.comparisons
    title, named = "The blend against each part", comparisons
    if all(a is pairs[0][0] for a, _ in pairs):
        title = f"Against {pairs[0][0].name}"
        named = [replace(c, name=b.name) for c, (_, b) in zip(comparisons, pairs, strict=True)]
    figures = {"compare_intervals": intervals_figure(title, judgement.rows.metric, named[:40])}

    if judgement.rows.images is not None:
        (a, b), comparison = max(
            zip(pairs, comparisons, strict=True), key=lambda both: both[1].difference
        )
        fixed = np.flatnonzero(b.correct & ~a.correct)[:FLIPS_SHOWN]
        rows = np.hstack([fixed, np.flatnonzero(a.correct & ~b.correct)[:FLIPS_SHOWN]])
        gap = "\n" if max(map(len, judgement.rows.classes)) > 3 else " "
        figures["compare_flips"] = image_grid(
            f"{comparison.name}\nRows that it fixed (green) and broke (red); "
            f"up to {FLIPS_SHOWN} of each are shown",
            judgement.rows.images[rows],
            [
                f"{a.predicted[r]}{gap}→ {b.predicted[r]}\nlabel {judgement.rows.labels[r]}"
                for r in rows
            ],
            colours=[GREEN if b.correct[row] else RED for row in rows],
        )
    return figures
