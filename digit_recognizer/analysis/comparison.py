"""Judging runs, or submission files, against each other."""

import contextlib
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from ..core import Result
from ..core.errors import UserError
from ..core.task import Task
from ..datasets.grouping import overlap_of
from ..datasets.loading import load
from ..datasets.submissions import Answers, read_answers
from ..engine.inference import Predictor
from ..stats.accuracy import Accuracy
from ..stats.paired import Comparison, compare_predictions, holm
from ..stats.recipes import compare_recipes
from ..store.run import Run
from ..store.workspace import Named, all_runs, last_run, open_run, remember
from .pairing import paired_runs, shared_rows, why_unpaired
from .submitting import Submitter


@dataclass(frozen=True, eq=False)
class Side:
    name: str
    predicted: np.ndarray  # as text
    correct: np.ndarray
    accuracy: Accuracy
    run: Run | None = None
    correct_by_seed: np.ndarray | None = None  # given where seeds can speak for a recipe

    @property
    def seconds(self) -> float | None:
        return self.run.seconds if self.run else None


@dataclass(frozen=True)
class Rows:
    """Those that are judged."""

    labels: np.ndarray  # as text
    owner: Run | Task | None  # a run for out-of-fold rows, and a task for test rows, if it is known
    places: np.ndarray  # in the owner
    groups: np.ndarray | None = None
    relabelled: int = 0  # how many the runs have other labels for; the owner's count

    @cached_property
    def images(self) -> np.ndarray | None:
        if isinstance(self.owner, Run):
            return self.owner.task.train_images[self.places]
        return self.owner.test_images[self.places] if self.owner else None


@dataclass(frozen=True, repr=False)
class Judgement(Result):
    sides: list[Side]
    pairs: list[tuple[Side, Side]]  # (A, B) of each comparison
    comparisons: list[Comparison]
    rows: Rows
    truth: Answers | None = None  # given where test rows are judged, and not out-of-fold ones
    is_ranking: bool = False
    by_members: bool = True  # seed-aware differences are between average members, or ensembles
    left_out: list[str] = field(default_factory=list)


@dataclass(frozen=True, repr=False)
class Trained(Result):
    """What one training command gave: a run, or a sweep's runs and their comparison."""

    best: Run
    runs: list[Run]
    diverged: list[str]
    judgement: Judgement | None


def _oof_sides(runs: Sequence[Run]) -> tuple[list[Side], Rows]:
    places = dict(zip(runs, shared_rows(runs), strict=True))
    labels = {run: np.array(run.classes)[run.labels[rows]] for run, rows in places.items()}
    newest = max(runs, key=lambda run: run.record["created"])  # it has the corrected labels
    truth, sides = labels[newest], []
    groupings = [run.split.groups[rows] for run, rows in places.items()]
    groups = min(groupings, key=lambda grouping: len(np.unique(grouping)))
    for run in runs:
        names, decide, by_seed = np.array(run.classes), run.metric.decide, None
        predicted = names[decide(run.oof)[places[run]]]
        # One seed of a blend is an ensemble already, and would beat single members by that alone.
        if run.plan.seeds > 1 and not run.parts:
            by_seed = run.metric.score(truth, names[decide(run.oof_by_seed())[:, places[run]]])
        correct = run.metric.score(truth, predicted)
        sides.append(Side(run.name, predicted, correct, Accuracy.of(correct, groups), run, by_seed))
    relabelled = int(np.any([own != truth for own in labels.values()], 0).sum())
    return sides, Rows(truth, newest, places[newest], groups, relabelled)


def _judge(
    pairs: Sequence[tuple[Side, Side]], rows: Rows, margin: float, *, by_members: bool = True
) -> list[Comparison]:
    def judge(a: Side, b: Side) -> Comparison:
        name, seeds_a, seeds_b = f"{b.name} vs {a.name}", a.correct_by_seed, b.correct_by_seed
        if not isinstance(rows.owner, Run) or seeds_a is None or seeds_b is None:
            return compare_predictions(a.correct, b.correct, rows.groups, name=name, margin=margin)
        folds = rows.owner.folds[rows.places]
        gains = None if by_members else b.correct * 1.0 - a.correct
        return compare_recipes(
            seeds_a, seeds_b, folds, rows.groups, gains=gains, name=name, margin=margin
        )

    return holm([judge(*pair) for pair in pairs])


def _best_first(sides: list[Side]) -> tuple[list[Side], bool]:
    """By the very quantity that is then tested: the average member, if every run has one."""
    members = [side.correct_by_seed for side in sides if side.correct_by_seed is not None]
    by_members = len(members) == len(sides)
    scores = [-score.mean() for score in (members if by_members else [s.correct for s in sides])]
    return [sides[i] for i in np.argsort(scores, kind="stable")], by_members


def _test_rows(key: Answers, tasks: list[Task]) -> Rows:
    """With their images and groups, if the data that has those ids can be found."""
    for place in [*tasks, Path(str(key.file)).parent, Path("data")]:
        with contextlib.suppress(UserError):
            task = place if isinstance(place, Task) else load(Path(str(place)))
            row_of = {identifier: row for row, identifier in enumerate(task.test_ids.tolist())}
            if row_of.keys() == set(key.ids.tolist()):
                places = np.array([row_of[identifier] for identifier in key.ids.tolist()])
                if task.answers is None or np.mean(task.answers[places] == key.labels) > 0.9:
                    return Rows(key.labels, task, places, overlap_of(task).groups[places])
    return Rows(key.labels, None, np.arange(len(key.ids)))


def _test_sides(named: Sequence[Named], key: Answers, data: Task | None) -> tuple[list[Side], Rows]:
    answered: list[tuple[Answers, Run | None]] = []
    tasks = [data] if data else []
    for name in named:
        if not isinstance(name, Run) and (Path(name).is_file() or Path(name).suffix == ".csv"):
            answers = read_answers(Path(name), are_predictions=True)
            answered.append((answers.checked(key.labels.tolist()), None))
        else:
            submitter = Submitter(Predictor(run := open_run(name)), is_strict=False)
            answered.append((replace(submitter.answers(tta=False), file=run.name), run))
            tasks.append(submitter.task)
    rows, sides = _test_rows(key, tasks), []
    are_distinct = len({Path(str(answers.file)).name for answers, _ in answered}) == len(answered)
    for answers, maker in answered:
        labels = answers.labels_for(key.ids, key.file)
        if np.isin(labels, key.labels).mean() < 0.5:
            raise UserError(
                f"{answers.file}: most of its labels do not occur in {key.file}. "
                "Write class labels, spelt as they are there."
            )
        name, correct = str(answers.file), Task.metric.score(key.labels, labels)
        name = Path(name).name if are_distinct else name
        sides.append(Side(name, labels, correct, Accuracy.of(correct, rows.groups), maker))
    return sides, rows


def compare(
    named: Sequence[Named], margin: float, truth: str | Path | None = None, data: Task | None = None
) -> Judgement:
    """Each later one against the first: on the out-of-fold rows, or on the test rows by `truth`."""
    if not named and not truth:
        return rank(margin)
    if len(named) < 2:
        raise UserError("Name two or more to compare, or nothing at all to rank the finished runs.")
    key = None if truth is None else read_answers(Path(truth)).checked(data.classes if data else ())
    sides, rows = _test_sides(named, key, data) if key else _oof_sides(paired_runs(named))
    pairs = [(sides[0], side) for side in sides[1:]]
    return Judgement(sides, pairs, _judge(pairs, rows, margin), rows, key)


def judge_blend(blend: Run, margin: float) -> Judgement:
    if not blend.parts:
        raise UserError(f"{blend.name} is no blend, so it has no parts.")
    sides, rows = _oof_sides([*blend.parts, blend])
    sides[:-1] = (replace(s, name=n) for s, n in zip(sides, blend.record["parts"], strict=False))
    pairs = [(side, sides[-1]) for side in sides[:-1]]
    return Judgement(sides, pairs, _judge(pairs, rows, margin), rows)


def judge_training(trained: Sequence[Run], margin: float) -> Trained:
    """Later stages then take the best of a sweep."""
    runs = [run for run in trained if not run.missing()]
    judgement = compare(runs, margin) if len(runs) > 1 else None
    best = (judgement and _best_first(judgement.sides)[0][0].run) or runs[0]
    if len(trained) > 1:
        remember(best, "the best of the last sweep")
    return Trained(best, runs, [run.name for run in trained if run not in runs], judgement)


def rank(margin: float) -> Judgement:
    """All finished runs that pair with the last cross-validation, the best first."""
    runs = all_runs()
    finished = [run for run in runs if run.plan.kind == "cv" and not run.missing()]
    if not finished:
        raise UserError("There is no finished cross-validation to rank. Run train_cv.py first.")
    last = last_run("cv")[0]
    latest = max(finished, key=lambda run: (run.name == last, run.record["created"]))

    def why_left_out(run: Run) -> str:
        try:
            reason = "it is unfinished" if run.missing() else why_unpaired(latest, run)
        except UserError as error:
            return str(error).rstrip(".")
        if not reason and len(run.labels) != len(latest.labels):
            return f"it has other rows than {latest.name}; compare it by name"
        return reason

    reasons = {run: why_left_out(run) for run in runs}
    sides, rows = _oof_sides([latest, *(r for r in runs if not reasons[r] and r is not latest)])
    sides, by_members = _best_first(sides)
    # The best is picked after looking, so all pairs count, and not only the ones that are shown.
    pairs, shown = list(itertools.combinations(sides, 2)), len(sides) - 1
    comparisons = _judge(pairs, rows, margin, by_members=by_members)[:shown]
    left_out = [f"{run.name}: {reason}" for run, reason in reasons.items() if reason]
    return Judgement(sides, pairs[:shown], comparisons, rows, None, True, by_members, left_out)
