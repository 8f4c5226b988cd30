"""The report's charts, as geometry for its template. Unlike a PNG, SVG stays legible on a phone.

Positions are fractions of the plot: 0 at the left and bottom, 1 at the right and top.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.ticker import MaxNLocator
from scipy import special

from ..analysis.collapses import rate_cuts, run_collapses
from ..core.history import Epoch
from ..stats.calibration import ConfidenceBand
from ..stats.paired import Comparison
from ..store.run import Run

MOST_CURVES = 20
MOST_POINTS = 60
MOST_CONFUSED_CLASSES = 26

Points = list[tuple[float, float]]


@dataclass(frozen=True)
class Axis:
    ticks: Sequence[float]  # the first and last are the ends
    names: Sequence[str]

    @classmethod
    def covering(cls, low: float, high: float, *, whole: bool = False) -> Axis:
        locator = MaxNLocator(5, steps=[1, 2, 5, 10], integer=whole, min_n_ticks=1)
        ticks = [float(tick) for tick in locator.tick_values(low, high if high > low else low + 1)]
        return cls(ticks, [f"{round(tick, 12) + 0:g}" for tick in ticks])

    def place(self, value: float) -> float:
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return round(min(max(share, 0), 1), 4)

    @property
    def marks(self) -> list[tuple[float, str]]:
        return [(self.place(tick), name) for tick, name in zip(self.ticks, self.names, strict=True)]


@dataclass(frozen=True)
class Chart:
    title: str
    x_name: str
    x: Axis
    y: Axis
    lines: list[tuple[str, Points]]  # each with the style that draws it


def interval_axis(comparisons: Sequence[Comparison], scale: int) -> Axis:
    """Wide enough for every interval and the margin."""
    ends = [scale * end for c in comparisons for end in (*c.interval, -c.margin, c.margin)]
    return Axis.covering(min(ends, default=0), max(ends, default=0))


def _curve_chart(title: str, lines: list[tuple[str, Points]], cuts: Sequence[int] = ()) -> Chart:
    epochs, values = zip(*[point for _, line in lines for point in line] or [(1, 0)], strict=True)
    x, y = Axis.covering(1, max(epochs), whole=True), Axis.covering(0, max(values))
    marks = [("ideal", [(cut - 0.5, 0), (cut - 0.5, y.ticks[-1])]) for cut in cuts]
    return Chart(title, "epoch", x, y, marks + lines)


def curve_charts(run: Run) -> list[Chart]:
    histories = [member.history for member in run.trained_by_steps]

    def lines(style: str, measure: Callable[[Epoch], float | None]) -> list[tuple[str, Points]]:
        found = []
        for i in _spread(len(histories), MOST_CURVES):
            shown = [histories[i][j] for j in _spread(len(histories[i]), MOST_POINTS)]
            values = [(float(epoch.number), measure(epoch)) for epoch in shown]
            found.append((style, [(x, y) for x, y in values if y is not None and np.isfinite(y)]))
        return [(style, points) for style, points in found if points]

    def errors(accuracy: float | None) -> float | None:
        return None if accuracy is None else 100 * (1 - accuracy)

    loss = lines("plain", lambda e: e.loss) + lines("held-out", lambda e: e.validation_loss)
    wrong = lines("plain", lambda e: errors(e.accuracy))
    wrong += lines("held-out", lambda e: errors(e.validation_accuracy))
    for _, _, collapse in run_collapses(run)[:MOST_CURVES]:
        loss.append(("worse", [(collapse.epoch, collapse.losses[1])]))
        wrong.append(("worse", [(collapse.epoch, 100 * (1 - collapse.accuracies[1]))]))
    cuts = rate_cuts(run)[:MOST_CURVES]
    return [
        _curve_chart("Loss", loss, cuts),
        _curve_chart("Errors, %", wrong, cuts),
        _curve_chart("Learning rate at the epoch's end", lines("plain", lambda e: e.rate)),
    ]


def _spread(count: int, most: int) -> list[int]:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int).tolist()


def calibration_chart(raw: Sequence[ConfidenceBand], calibrated: Sequence[ConfidenceBand]) -> Chart:
    """On log-odds axes, as nearly all rows lie between 99% and 100%."""
    shares = np.array([0.1, 0.5, 0.9, 0.99, 0.999, 0.9999])
    axis = Axis(special.logit(shares).tolist(), [f"{100 * share:g}" for share in shares])

    def line(bands: Sequence[ConfidenceBand]) -> Points:
        # Half a row either way keeps a small band without errors off the top of the chart.
        pairs = [(band.mean_confidence, (band.correct + 0.5) / (band.rows + 1)) for band in bands]
        return [(x, y) for x, y in special.logit(np.clip(pairs, shares[0], shares[-1])).tolist()]

    diagonal = [(tick, tick) for tick in (axis.ticks[0], axis.ticks[-1])]
    lines = [("ideal", diagonal), ("plain", line(raw)), ("held-out", line(calibrated))]
    return Chart("Right, %", "confidence, %", axis, axis, lines)


def most_confused_classes(confusion: np.ndarray) -> list[int]:
    """All classes if they fit on a page, or else those that take part in the most errors."""
    involved = confusion.sum(0) + confusion.sum(1) - 2 * confusion.diagonal()
    return sorted(np.argsort(-involved, kind="stable")[:MOST_CONFUSED_CLASSES].tolist())
