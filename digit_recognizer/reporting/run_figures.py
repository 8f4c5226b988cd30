"""Figures of a trained run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..runs.store import Run
from ..stats.calibration import cross_calibrated
from .collapses import rate_cuts, run_collapses
from .drawing import BLUE, GREEN, GREY, ORANGE, RED, class_ticks, image_grid, literal, new_figure

if TYPE_CHECKING:
    from ..runs.evaluation import Evaluation
    from ..stats.paired import Comparison

VERDICT_COLOURS = {"better": GREEN, "worse": RED, "equivalent": BLUE, "inconclusive": GREY}


def curves_figure(run: Run) -> Figure:
    figure, (loss, error, rate) = new_figure(f"Training of {run.name}", 11, 3.4, columns=3)
    members = [member for source, _ in run.sources for member in source.members.values()]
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
    competition, predicted = run.competition, probabilities.argmax(1)
    given, guessed = competition.names(run.labels[rows]), competition.names(predicted)
    captions = [
        f"{label} read as {guess}\n{min(confidence, 0.999):.1%} sure\nrow {row + 1}"
        for row, label, guess, confidence in zip(
            rows, given, guessed, probabilities.max(1), strict=True
        )
    ]
    colours = [GREEN if right else RED for right in given == guessed]
    return image_grid(title, competition.train_images[rows], captions, colours=colours)


def worst_errors(labels: np.ndarray, probabilities: np.ndarray, most: int = 30) -> np.ndarray:
    wrong = np.flatnonzero(probabilities.argmax(1) != labels)
    return wrong[np.argsort(probabilities[wrong, labels[wrong]], kind="stable")][:most]


def split_figures(run: Run) -> dict[str, Figure]:
    figures = {"train_curves": curves_figure(run)}
    rows = np.flatnonzero(run.folds == 0)
    if len(rows) > 1:
        (member,) = run.members.values()
        calibrated = cross_calibrated(run.labels[rows], member.oof, np.arange(len(rows)) % 2)
        sample = np.unique(np.linspace(0, len(rows) - 1, 30).astype(int))
        worst = worst_errors(run.labels[rows], calibrated)
        for name, title, shown in (
            ("train_predictions", "Sample predictions on the validation rows", sample),
            ("train_errors", "The worst errors on the validation rows", worst),
        ):
            figures[name] = predictions_figure(title, run, rows[shown], calibrated[shown])
    return figures


def intervals_figure(title: str, comparisons: Sequence[Comparison]) -> Figure:
    figure, axes = new_figure(title, 9, 1.5 + 0.5 * len(comparisons))
    margin = 100 * comparisons[0].margin
    axes.axvspan(-margin, margin, color=BLUE, alpha=0.08, linewidth=0)
    axes.axvline(0, color="black", linewidth=0.8)
    for y, comparison in enumerate(comparisons):
        colour = VERDICT_COLOURS[comparison.verdict]
        for interval, width in ((comparison.interval, 1.5), (comparison.interval_90, 4)):
            axes.hlines(y, *(100 * np.array(interval)), color=colour, linewidth=width)
        axes.plot(100 * comparison.difference, y, "o", color=colour, markersize=9, mec="white")
        place = axes.get_yaxis_transform()
        axes.text(1.01, y, comparison.verdict, color=colour, va="center", transform=place)
    names = [c.name if len(c.name) <= 44 else f"{c.name[:21]}…{c.name[-22:]}" for c in comparisons]
    axes.set_yticks(range(len(comparisons)), [literal(name) for name in names])
    axes.set_ylim(len(comparisons) - 0.5, -0.5)
    axes.set_xlabel(
        f"change in accuracy, pp (thick: 90%; thin: 95%; shaded: ±{margin:g} counts as none)"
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


def evaluation_figures(evaluation: Evaluation) -> dict[str, Figure]:
    run, calibrated = evaluation.run, evaluation.calibrated
    worst = worst_errors(run.labels, calibrated)
    return {
        "cv_verdicts": intervals_figure("Do TTA and ensembling help?", evaluation.comparisons),
        "cv_curves": curves_figure(run),
        "cv_confusion": confusion_figure(evaluation.confusion, run.competition.classes),
        "cv_errors": predictions_figure(
            "The worst out-of-fold errors", run, worst, calibrated[worst]
        ),
    }
