"""What a budget bought, and the score to expect of it."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..core import Result
from ..stats import Interval
from ..stats.paired import Comparison
from ..store.run import Run
from .comparison import Side, judge_in_turn
from .screening import Race, Screened

# All members together, refits among them, remove up to this share of one fold's errors.
ENSEMBLE_GAIN = 0.1


@dataclass(frozen=True, repr=False)
class Spent(Result):
    best: Run  # the blend
    budget: float
    seconds: float
    screened: list[Screened]
    screened_rows: int
    tried: list[Side]  # each run, and last the blend
    comparisons: list[Comparison]  # of each later one, with the best before it
    expected: float
    interval: Interval  # for the test rows' score


def forecast(run: Run, luck: float = 0.0) -> tuple[float, Interval]:
    """The test rows are a sample too, so the interval is wider than that of the OOF score."""
    score, metric, test_rows = run.oof_score, run.metric, len(run.task.test_ids)
    widening = (1 + score.rows / test_rows) ** 0.5 if test_rows else 1
    expected, perfect = score.value - metric.sign * luck, float(metric.sign > 0)
    ends = [expected + widening * (end - score.value) for end in score.interval]
    if not perfect:  # a loss's interval is a ratio
        ends = [expected * (end / max(score.value, 1e-12)) ** widening for end in score.interval]
    ends[metric.sign > 0] += ENSEMBLE_GAIN * (perfect - expected)
    return expected, (max(ends[0], metric.lowest), min(ends[1], 1) if perfect else ends[1])


def spent_on(
    blend: Run, runs: Sequence[Run], race: Race, budget: float, seconds: float, margin: float | None
) -> Spent:
    screened, rows, luck = race.results()
    tried, comparisons = judge_in_turn(
        [*runs, blend] if len(blend.parts) > 1 else runs, blend.metric_name, margin
    )
    return Spent(blend, budget, seconds, screened, rows, tried, comparisons, *forecast(blend, luck))
