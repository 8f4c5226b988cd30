"""Judging runs, or submission files, against each other. Needs no torch."""

import contextlib
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from ..datasets.competition import Competition
from ..datasets.loading import load
from ..datasets.submissions import Answers, read_answers
from ..errors import UserError
from ..stats import MARGIN
from ..stats.accuracy import Accuracy
from ..stats.paired import Comparison, compare_predictions, flips, holm
from ..stats.recipes import compare_recipes
from .inference import Predictor
from .store import Run
from .workspace import all_runs, open_run

Named = Run | str | Path


@dataclass(frozen=True, eq=False)
class Side:
    name: str
    predicted: np.ndarray  # as text
    correct: np.ndarray
    run: Run | None = None
    correct_by_seed: np.ndarray | None = None  # given where seeds can speak for a recipe

    @property
    def accuracy(self) -> Accuracy:
        return Accuracy.of(self.correct)

    @property
    def seconds(self) -> float | None:
        return self.run.seconds if self.run else None


@dataclass(frozen=True, repr=False)
class Judgement:
    sides: list[Side]
    pairs: list[tuple[Side, Side]]  # (A, B) of each comparison
    comparisons: list[Comparison]
    labels: np.ndarray  # as text
    truth: Answers | None = None  # given where test rows are judged, and not out-of-fold ones
    is_ranking: bool = False
    left_out: list[str] = field(default_factory=list)
    data: Competition | None = None

    @cached_property
    def images(self) -> np.ndarray | None:
        """The judged rows' images, if it is certain which they are."""
        runs = [side.run for side in self.sides if side.run]
        competition = self.data or (runs[0].competition if runs else None)
        if self.truth is None:
            return competition.train_images if competition else None
        with contextlib.suppress(UserError):
            competition = competition or load(Path(str(self.truth.file)).parent)
            row_of = {identifier: row for row, identifier in enumerate(competition.test_ids)}
            if row_of.keys() == set(self.truth.ids):
                return competition.test_images[[row_of[i] for i in self.truth.ids]]
        return None

    def __repr__(self) -> str:
        from ..reporting.judgements import describe_judgement

        return describe_judgement(self)


def why_unpaired(a: Run, b: Run) -> str:
    """Why two runs' out-of-fold rows cannot be matched, or "" if they can."""
    if b.plan.kind != "cv":
        return "it is a single model, with no out-of-fold predictions"
    if a.fingerprint != b.fingerprint:
        return f"it was trained on other data than {a.name}"
    if a.plan.folds != b.plan.folds:
        return f"it has {b.plan.folds} folds and {a.name} has {a.plan.folds}"
    return "" if np.array_equal(a.folds, b.folds) else f"its folds hold other rows than {a.name}'s"


def paired_runs(named: Sequence[Named]) -> list[Run]:
    for name in named:
        if not isinstance(name, Run) and Path(name).is_file():
            raise UserError(f"{name}: a submission file is judged by `compare --truth KEY.csv`.")
    if len(named) < 2:
        raise UserError("Name two or more runs.")
    first, *others = runs = [open_run(name) for name in named]
    first.require_cross_validation()
    for run in others:
        if reason := why_unpaired(first, run):
            raise UserError(
                f"{run.name} cannot be paired: {reason}. "
                "Cross-validate both with the same --data and --folds."
            )
    return runs


def _oof_sides(runs: Sequence[Run]) -> tuple[list[Side], np.ndarray]:
    names = runs[0].competition.names
    sides = []
    for run in runs:
        predicted, by_seed = run.oof.argmax(1), None
        # One seed of a blend is an ensemble already, and would beat single members by that alone.
        if run.plan.seeds > 1 and not run.parts:
            by_seed = run.oof_by_seed().argmax(2) == run.labels
        sides.append(Side(run.name, names(predicted), predicted == run.labels, run, by_seed))
    return sides, names(runs[0].labels)


def _test_side(named: Named, truth: Answers) -> Side:
    run = None
    if not isinstance(named, Run) and (Path(named).is_file() or Path(named).suffix == ".csv"):
        answers = read_answers(Path(named))
    else:
        run = open_run(named)
        competition = run.competition
        competition.require_honest_test()
        predicted = competition.names(Predictor(run).test_probabilities().argmax(1))
        answers = Answers(run.name, competition.header, competition.test_ids, predicted)
    labels = answers.labels_for(truth.ids, truth.file)
    if np.isin(labels, truth.labels).mean() < 0.5:
        raise UserError(
            f"{answers.file}: most of its labels do not occur in {truth.file}. "
            "Write class labels, spelt as they are there."
        )
    return Side(str(answers.file), labels, labels == truth.labels, run)


def _judge(pairs: Sequence[tuple[Side, Side]], margin: float) -> list[Comparison]:
    def judge(a: Side, b: Side) -> Comparison:
        name, seeds_a, seeds_b = f"{b.name} vs {a.name}", a.correct_by_seed, b.correct_by_seed
        if a.run is None or seeds_a is None or seeds_b is None:
            return compare_predictions(a.correct, b.correct, name=name, margin=margin)
        counts = flips(a.correct, b.correct)
        return compare_recipes(
            seeds_a, seeds_b, a.run.folds, ensemble_flips=counts, name=name, margin=margin
        )

    return holm([judge(*pair) for pair in pairs])


def compare(
    named: Sequence[Named],
    *,
    truth: str | Path | None = None,
    margin: float = MARGIN,
    data: Competition | None = None,
) -> Judgement:
    """Each later one against the first: on the out-of-fold rows, or on the test rows by `truth`."""
    if not named and not truth:
        return rank(margin=margin)
    if len(named) < 2:
        raise UserError("Name two or more to compare, or nothing at all to rank the finished runs.")
    key = None if truth is None else read_answers(Path(truth))
    if key:
        sides, labels = [_test_side(name, key) for name in named], key.labels
        if len({Path(side.name).name for side in sides}) == len(sides):
            sides = [replace(side, name=Path(side.name).name) for side in sides]
    else:
        sides, labels = _oof_sides(paired_runs(named))
    pairs = [(sides[0], side) for side in sides[1:]]
    return Judgement(sides, pairs, _judge(pairs, margin), labels, key, data=data if key else None)


def judge_blend(blend: Run, parts: Sequence[Run], *, margin: float = MARGIN) -> Judgement:
    sides, labels = _oof_sides([*parts, blend])
    pairs = [(side, sides[-1]) for side in sides[:-1]]
    return Judgement(sides, pairs, _judge(pairs, margin), labels)


def rank(*, margin: float = MARGIN) -> Judgement:
    """All finished runs that pair with the last cross-validation, the best first."""
    runs = all_runs()
    finished = [run for run in runs if run.plan.kind == "cv" and not run.missing()]
    if not finished:
        raise UserError("There is no finished cross-validation to rank. Run train_cv.py first.")
    latest = max(finished, key=lambda run: run.record["created"])
    with contextlib.suppress(UserError):
        latest = open_run(cross_validation=True)
    latest = latest if any(not why_unpaired(latest, run) for run in finished) else finished[-1]
    reasons = {
        run: why_unpaired(latest, run) or "it is unfinished" * bool(run.missing()) for run in runs
    }
    sides, labels = _oof_sides([run for run in runs if not reasons[run]])
    sides.sort(key=lambda side: -side.accuracy.correct)
    # The best is picked after looking, so all pairs count, and not only the ones that are shown.
    pairs, shown = list(itertools.combinations(sides, 2)), len(sides) - 1
    left_out = [f"{run.name}: {reason}" for run, reason in reasons.items() if reason]
    comparisons = _judge(pairs, margin)[:shown]
    return Judgement(sides, pairs[:shown], comparisons, labels, is_ranking=True, left_out=left_out)
