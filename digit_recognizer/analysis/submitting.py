"""A run's answers for the test rows: as a submission, as a score, and as probabilities."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from ..core import Result
from ..core.errors import UserError
from ..core.files import write_atomically, write_json
from ..core.progress import note
from ..core.task import DEFAULT_HEADER, Task
from ..datasets.forms import answers_of, check_submission, form_note, positions
from ..datasets.grouping import Overlap, overlap_of, require_honest_test
from ..datasets.labels import in_order
from ..datasets.submissions import Answers
from ..datasets.text import csv_bytes
from ..engine.inference import Predictor
from ..stats.accuracy import Accuracy
from ..stats.decisions import LEAST_PROBABILITY
from ..stats.metrics import Scored
from ..stats.paired import Comparison
from ..stats.recipes import compare_scores
from ..store.run import Run
from .current import current_task
from .outputs import kept_copy, write_output


@dataclass(frozen=True, repr=False)
class Submission(Result):
    path: Path | None  # None where it was only scored
    run: str
    rows: int
    members: int
    tta: bool
    reason: str  # why with TTA, or why without
    form_note: str
    overlap: Overlap | None = None
    test_accuracy: Accuracy | None = None
    test_score: Scored | None = None
    refit: Comparison | None = None  # on the test rows, the only ones that can judge it
    is_an_entry: bool = True  # or else the rows are a user's own, and there is nothing to upload


@dataclass(frozen=True, repr=False)
class Written(Result):
    """Files, by what each is. One that could not be written is None."""

    files: dict[str, Path | list[Path] | None]


def require_extra_rows_checked(run: Run, task: Task) -> None:
    """They are not stored, so only training can search them for the test images."""
    for source, _ in run.sources:
        if "extra" in source.plan.added.rows and source.task.test_digest != task.test_digest:
            raise UserError(
                f"{run.name} has extra rows, which may hold these new test images. "
                f"This command checks that, and keeps its models: {source.command}"
            )


def _decided(run: Run, tta: bool, given: np.ndarray) -> np.ndarray:
    """By the metric's rule, fitted on the held-out rows."""
    return run.metric.fit(*run.held_out(tta=tta))(given)


def answers_from(predictor: Predictor, task: Task, tta: bool, given: np.ndarray) -> Answers:
    """These probabilities of the task's test rows, in the form of its submission."""
    calibrated = partial(predictor.calibrate, given, tta)
    return answers_of(task, predictor.run.metric, _decided(predictor.run, tta, given), calibrated)


def _by_row(run: Run, task: Task, tta: bool, given: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The answer key as the metric takes it, and the rows' scores for these probabilities."""
    assert task.answers is not None
    key, decided = task.answers, _decided(run, tta, given)
    if key.ndim == 1:  # a label that training never saw is a class that is never given
        key = positions(key, run.classes, len(run.classes))
        if run.metric.takes_probabilities and key.max() == len(run.classes):
            decided = np.pad(decided, [(0, 0), (0, 1)], constant_values=LEAST_PROBABILITY)
    if run.metric.name == "kappa":  # there it has its place among the grades
        grades = in_order({*run.classes, *task.answers.tolist()})
        key, decided = (positions(g, grades) for g in (task.answers, task.names(decided)))
    return key, run.metric.score(key, decided)


def scores_of(run: Run, task: Task, tta: bool, given: np.ndarray, groups: np.ndarray) -> dict:
    """Of these probabilities by the task's answer key, as a Submission's fields."""
    key, by_row = _by_row(run, task, tta, given)
    found: dict = {"test_score": run.metric.measure(key, by_row, groups)}
    if key.ndim == 1:
        found["test_accuracy"] = Accuracy.of(task.names(given.argmax(1)) == task.answers, groups)
    return found


@dataclass(frozen=True)
class Submitter:
    predictor: Predictor
    given: Task | None = None
    is_strict: bool = True  # or else a run whose folder holds other data now uses its own copy
    _predicted: dict[bool, np.ndarray] = field(default_factory=dict)

    @cached_property
    def task(self) -> Task:
        try:
            return current_task(self.predictor.run, self.given)
        except UserError:
            if self.given or self.is_strict:
                raise
            return self.predictor.run.task

    def probabilities(self, tta: bool) -> np.ndarray:
        if tta not in self._predicted:
            require_extra_rows_checked(self.predictor.run, self.task)
            self._predicted[tta] = self.predictor.test_probabilities(self.task, tta=tta)
        return self._predicted[tta]

    def answers(self, tta: bool, *, in_full: bool = False) -> Answers:
        """`in_full`, they have the form that the metric needs, whatever the sample's."""
        require_honest_test(self.task)
        task = replace(self.task, form="", header=DEFAULT_HEADER) if in_full else self.task
        return answers_from(self.predictor, task, tta, self.probabilities(tta))

    def by_row(self, tta: bool, given: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return _by_row(self.predictor.run, self.task, tta, given)

    def _scores(self, tta: bool, groups: np.ndarray) -> dict:
        run, given = self.predictor.run, self.probabilities(tta)
        found = scores_of(run, self.task, tta, given, groups)
        if run.has_refits:
            of_fold = partial(self.predictor.test_probabilities, self.task, tta=tta)
            without = np.mean([of_fold(fold=fold) for fold in range(run.plan.folds)], 0)
            a, b = (self.by_row(tta, own)[1] for own in (without, given))
            found["refit"] = compare_scores(run.metric, a, b, groups, "with refits vs without")
        return found

    @cached_property
    def _overlap(self) -> Overlap:
        return overlap_of(self.task)

    @property
    def scored_groups(self) -> np.ndarray | None:
        """Of the test rows, if they have an answer key and were not trained on."""
        if self.task.answers is None or self._overlap.trains_on_test:
            return None
        return self._overlap.groups

    def score(self, tta: bool, reason: str, path: Path | None = None) -> Submission:
        """With its scores, where there is an answer key and the test rows are unseen."""
        task, run, scores = self.task, self.predictor.run, {}
        overlap = self._overlap if path else None
        if (groups := self.scored_groups) is not None:
            try:
                scores = self._scores(tta, groups)
            except UserError as error:  # TTA needs a device, and perhaps a model that was not given
                note(f"The test score is left out. {error}")
        sizes, about = (len(task.test_ids), len(run.averaged())), form_note(task, run.metric)
        return Submission(path, run.name, *sizes, tta, reason, about, overlap, **scores)

    def write(
        self, tta: bool, reason: str, asked: str | Path | None, default: str, *, overwrite: bool
    ) -> Submission:
        run, answers = self.predictor.run, self.answers(tta)
        check_submission(answers, self.task, run.metric)
        content = answers.content
        path = write_output(content, asked, default, self.task, run, overwrite=overwrite)
        try:
            notes = write_atomically(kept_copy(run, content), content).with_suffix(".json")
            if not notes.exists():
                write_json(notes, {"members": len(run.averaged()), "tta": tta})
        except UserError as error:
            note(f"No copy is kept in the run. {error}")
        return self.score(tta, reason, path)

    def export(self, tta: bool) -> Written:
        """Both are with TTA or both without: a stacker must meet in the test what it learnt."""
        run, task = self.predictor.run, self.task

        def write(name: str, columns: dict[str, np.ndarray], probabilities: np.ndarray) -> Path:
            columns |= {f"p_{c}": p for c, p in zip(run.classes, probabilities.T, strict=True)}
            return write_atomically(run.folder / f"{name}_probabilities.csv", csv_bytes(columns))

        rows = {"id": task.ids, "fold": run.folds, "label": task.names(run.labels)}
        paths = [write("oof", rows, run.oof_by_seed(tta=tta).mean(0))]
        if len(task.test_ids):
            paths.append(write("test", {"id": task.test_ids}, self.probabilities(tta)))
        return Written({"exports": paths})
