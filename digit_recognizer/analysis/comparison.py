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
from ..core.pictures import Images
from ..core.task import Task, label_names
from ..datasets.forms import check_metric, decisions_of, form_of, key_of, positions
from ..datasets.grouping import overlap_of
from ..datasets.labels import in_order
from ..datasets.loading import load
from ..datasets.submissions import Answers, read_answers
from ..datasets.targets import tags_in, targets_of
from ..engine.inference import Predictor
from ..stats.choosing import beaten, optimism
from ..stats.decisions import likeliest_of
from ..stats.metrics import Metric, Scored, metric_named
from ..stats.paired import Comparison, holm
from ..stats.recipes import compare_scores
from ..stats.scores import accuracy
from ..store.run import Run
from ..store.workspace import Named, all_runs, last_run, open_run
from .pairing import paired_runs, shared_rows, why_unpaired
from .submitting import Submitter

BEYOND_DOUBT = 1e-6


@dataclass(frozen=True, eq=False)
class Side:
    name: str
    predicted: np.ndarray  # as text
    correct: np.ndarray
    by_row: np.ndarray  # the metric's scores
    score: Scored
    run: Run | None = None
    by_seed: np.ndarray | None = None  # seeds × rows; given where seeds can speak for a recipe

    @property
    def seconds(self) -> float | None:
        return self.run.seconds if self.run and not self.run.plan.added.is_import else None


@dataclass(frozen=True)
class Rows:
    """Those that are judged."""

    metric: Metric
    classes: tuple[str, ...]
    targets: np.ndarray
    owner: Run | Task | None  # a run for out-of-fold rows, and a task for test rows, if it is known
    places: np.ndarray  # in the owner
    groups: np.ndarray | None = None
    relabelled: int = 0  # how many the runs have other labels for; the owner's count
    seeds: int | None = None  # how many of each run's are used, if not all

    @cached_property
    def labels(self) -> np.ndarray:
        return label_names(self.classes, self.targets)

    @cached_property
    def images(self) -> Images | None:
        if isinstance(self.owner, Run):
            return self.owner.task.train_source[self.places]
        return self.owner.test_source[self.places] if self.owner else None

    def side(self, name: str, decided: np.ndarray, run: Run | None) -> Side:
        metric, predicted = self.metric, decided
        if metric.takes_probabilities:
            predicted = likeliest_of(self.targets, decided)
        elif decided.ndim > self.targets.ndim:  # ranked guesses
            predicted = decided[:, 0]
        known = (*self.classes, "?") if predicted.ndim == 1 else self.classes
        names = label_names(known, predicted)
        by_row = metric.score(self.targets, decided)
        score = metric.measure(self.targets, by_row, self.groups)
        return Side(name, names, names == self.labels, by_row, score, run)


@dataclass(frozen=True)
class Winner:
    side: Side
    corrected: float  # its score, less what being chosen has added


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
    could_be_best: list[bool] = field(default_factory=list)  # of each side, in a ranking
    winner: Winner | None = None  # of a ranking or a sweep


def _spread_over(classes: Sequence[str], run: Run, values: np.ndarray) -> np.ndarray:
    """A run's column for each of its classes, among those of all the runs."""
    if classes == run.classes:
        return values
    spread = np.zeros((*values.shape[:-1], len(classes)), values.dtype)
    spread[..., list(map(classes.index, run.classes))] = values
    return spread


def _oof_sides(
    runs: Sequence[Run], metric: str | None = None, seeds: int | None = None
) -> tuple[list[Side], Rows]:
    places = dict(zip(runs, shared_rows(runs), strict=True))
    newest = max(runs, key=lambda run: run.record["created"])  # it has the corrected labels
    classes = tuple(dict.fromkeys(name for run in (newest, *runs) for name in run.classes))
    targets, folds = newest.labels[places[newest]], newest.folds[places[newest]]
    targets = _spread_over(classes, newest, targets) if targets.ndim == 2 else targets
    groupings = [run.split.groups[rows] for run, rows in places.items()]
    groups = min(groupings, key=lambda grouping: len(np.unique(grouping)))
    rows = Rows(newest.judged_by(metric).metric, classes, targets, newest, places[newest], groups)
    sides = []
    for run, own in places.items():
        by_seed = _spread_over(classes, run, run.oof_by_seed()[:seeds, own])
        side = rows.side(run.name, rows.metric.decide(targets, by_seed.mean(0), folds), run)
        # One seed of a blend is an ensemble already, and would beat single members by that alone.
        if len(by_seed) > 1 and not run.parts:
            scores = [rows.metric.by_row(targets, seed, folds) for seed in by_seed]
            side = replace(side, by_seed=np.array(scores))
        sides.append(side)
    differ = [
        label_names(run.classes, run.labels[own]) != rows.labels for run, own in places.items()
    ]
    return sides, replace(rows, relabelled=int(np.any(differ, 0).sum()), seeds=seeds)


def _judge(
    pairs: Sequence[tuple[Side, Side]], rows: Rows, margin: float | None, *, by_members: bool = True
) -> list[Comparison]:
    def judge(a: Side, b: Side) -> Comparison:
        about = rows.groups, f"{b.name} vs {a.name}", margin
        if not isinstance(rows.owner, Run) or a.by_seed is None or b.by_seed is None:
            return compare_scores(rows.metric, a.by_row, b.by_row, *about)
        folds = rows.owner.folds[rows.places]
        ensembles = None if by_members else (a.by_row, b.by_row)
        return compare_scores(rows.metric, a.by_seed, b.by_seed, *about, folds, ensembles)

    return holm([judge(*pair) for pair in pairs])


def _best_first(sides: list[Side], metric: Metric) -> tuple[list[Side], bool]:
    """By the very quantity that is then tested: the average member, if every run has one."""
    members = [side.by_seed for side in sides if side.by_seed is not None]
    by_members = len(members) == len(sides)
    scores = [score.mean() for score in (members if by_members else [s.by_row for s in sides])]
    order = np.argsort(-metric.sign * np.array(scores), kind="stable")
    return [sides[i] for i in order], by_members


def winner_of(sides: list[Side], rows: Rows) -> Winner:
    sides, by_members = _best_first(sides, rows.metric)
    scores = rows.metric.sign * np.array([side.by_row for side in sides], float)
    members = [rows.metric.sign * s.by_seed.mean(0) for s in sides if s.by_seed is not None]
    luck = optimism(np.array(members) if by_members else scores, scores, rows.groups)
    return Winner(sides[0], sides[0].score.value - rows.metric.sign * luck)


def _is_outclassed(side: Side, best: Side, rows: Rows) -> bool:
    """Its luckiest seed is far below the best's unluckiest, however much its seeds differ."""
    if side.by_seed is None or best.by_seed is None:
        return False
    own = side.by_seed[np.argmax(rows.metric.sign * side.by_seed.mean(1))]
    theirs = best.by_seed[np.argmin(rows.metric.sign * best.by_seed.mean(1))]
    found = compare_scores(rows.metric, own, theirs, rows.groups, "")
    return found.difference > 0 and found.p < BEYOND_DOUBT


def _key_owner(key: Answers, tasks: list[Task]) -> tuple[Task | None, np.ndarray]:
    """The data that has those ids, if it can be found, and their rows in it."""
    for place in [*tasks, Path(str(key.file)).parent, Path("data")]:
        with contextlib.suppress(UserError):
            task = place if isinstance(place, Task) else load(Path(str(place)))
            row_of = {identifier: row for row, identifier in enumerate(task.test_ids.tolist())}
            if row_of.keys() == set(key.ids.tolist()):
                places = np.array([row_of[identifier] for identifier in key.ids.tolist()])
                answers = key_of(key, task.classes, task.has_tags)
                if task.answers is None or accuracy(task.answers[places], answers).mean() > 0.9:
                    return task, places
    return None, np.arange(len(key.ids))


def _classes_of(key: Answers, metric: str | None) -> tuple[tuple, bool]:
    """And whether they are tags. A key may have any number of classes, unlike training rows."""
    if key.labels.ndim == 2 or (metric != "accuracy" and tags_in(key.labels)):
        classes, labels = targets_of(key.file, key.labels, key.label_names)
        return classes, labels.ndim == 2
    return in_order(set(key.labels.tolist())), False


def _test_rows(key: Answers, files: list[Answers], tasks: list[Task], metric: str | None) -> Rows:
    task, places = _key_owner(key, tasks)
    if task:
        classes, are_tags, usual = task.classes, task.has_tags, task.metric
    else:
        classes, are_tags = _classes_of(key, metric)
        usual = form_of(files[0], classes, are_tags)[1]
    targets = key_of(key, classes, are_tags)
    if not are_tags:
        classes += tuple(sorted(set(targets.tolist()) - set(classes)))
        classes = in_order(classes) if metric_named(metric or usual).name == "kappa" else classes
        targets = positions(targets, classes)
    chosen = metric_named(metric or usual, len(classes), are_tags=are_tags)
    check_metric(chosen, classes)
    groups = overlap_of(task).groups[places] if task else None
    return Rows(chosen, classes, targets, task, places, groups)


def _test_sides(
    named: Sequence[Named], key: Answers, data: Task | None, metric: str | None
) -> tuple[list[Side], Rows]:
    answered: list[tuple[Answers, Run | None]] = []
    tasks = [data] if data else []
    for name in named:
        if not isinstance(name, Run) and (Path(name).is_file() or Path(name).suffix == ".csv"):
            answered.append((read_answers(Path(name), are_predictions=True), None))
        else:
            run = open_run(name)
            run = run.judged_by(metric := metric or run.metric_name)
            submitter = Submitter(Predictor(run), is_strict=False)
            answers = submitter.answers(tta=False, in_full=True)
            answered.append((replace(answers, file=run.name), run))
            tasks.append(submitter.task)
    rows, sides = _test_rows(key, [answers for answers, _ in answered], tasks, metric), []
    are_distinct = len({Path(str(answers.file)).name for answers, _ in answered}) == len(answered)
    for answers, maker in answered:
        decided = decisions_of(answers, rows.classes, rows.targets.ndim == 2, rows.metric)
        name = Path(str(answers.file)).name if are_distinct else str(answers.file)
        in_key_order = replace(answers, labels=decided).labels_for(key.ids, key.file)
        sides.append(rows.side(name, in_key_order, maker))
    return sides, rows


def compare(
    named: Sequence[Named],
    margin: float | None,
    truth: str | Path | None = None,
    data: Task | None = None,
    metric: str | None = None,
) -> Judgement:
    """Each later one against the first: on the out-of-fold rows, or on the test rows by `truth`."""
    if not named and not truth:
        return rank(margin, metric)
    if len(named) < 2:
        raise UserError("Name two or more to compare, or nothing at all to rank the finished runs.")
    key = None if truth is None else read_answers(Path(truth))
    sides, rows = (
        _test_sides(named, key, data, metric) if key else _oof_sides(paired_runs(named), metric)
    )
    pairs = [(sides[0], side) for side in sides[1:]]
    return Judgement(sides, pairs, _judge(pairs, rows, margin), rows, key)


def judge_blend(blend: Run, margin: float | None) -> Judgement:
    if not blend.parts:
        raise UserError(f"{blend.name} is no blend, so it has no parts.")
    parts = [Run(part.folder) for part in blend.parts]
    for part, name in zip(parts, blend.record["parts"], strict=True):
        part.name = name
    return judge_against(blend, parts, margin)


def judge_in_turn(
    runs: Sequence[Run], metric: str, margin: float | None
) -> tuple[list[Side], list[Comparison]]:
    """Each later run against the best of those before it, as they were trained."""
    sides, rows = _oof_sides(runs, metric)
    sides = [replace(side, by_seed=None) for side in sides]
    pairs = [(_best_first(sides[:i], rows.metric)[0][0], sides[i]) for i in range(1, len(sides))]
    return sides, _judge(pairs, rows, margin)


def judge_against(
    run: Run, others: Sequence[Run], margin: float | None, seeds: int | None = None
) -> Judgement:
    sides, rows = _oof_sides([*others, run], run.metric_name, seeds)
    pairs = [(side, sides[-1]) for side in sides[:-1]]
    return Judgement(sides, pairs, _judge(pairs, rows, margin), rows)


def rank(margin: float | None, metric: str | None = None) -> Judgement:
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
    others = [run for run in runs if not reasons[run] and run is not latest]
    sides, rows = _oof_sides([latest, *others], metric or latest.metric_name)
    sides, by_members = _best_first(sides, rows.metric)
    # The best is picked after looking, so all pairs count, and not only the ones that are shown.
    places, shown = list(itertools.combinations(range(len(sides)), 2)), len(sides) - 1
    pairs = [(sides[a], sides[b]) for a, b in places]
    comparisons = _judge(pairs, rows, margin, by_members=by_members)
    losers = beaten(places, comparisons, len(sides)) - {0}
    losers |= {i + 1 for i, found in enumerate(comparisons[:shown]) if found.verdict == "worse"}
    return Judgement(
        sides,
        pairs[:shown],
        comparisons[:shown],
        rows,
        is_ranking=True,
        by_members=by_members,
        left_out=[f"{run.name}: {reason}" for run, reason in reasons.items() if reason],
        could_be_best=[
            not (i in losers or _is_outclassed(side, sides[0], rows))
            for i, side in enumerate(sides)
        ],
        winner=winner_of(sides, rows) if shown else None,
    )
