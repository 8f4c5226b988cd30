"""Another tool's predictions, as a run."""

from pathlib import Path

import numpy as np

from ..core.errors import UserError
from ..core.files import write_atomically
from ..core.history import Member
from ..core.plan import Added, Plan
from ..core.recipe import Recipe
from ..core.split import Split, span
from ..core.task import Task, digest
from ..datasets.extra import without_test_rows
from ..datasets.forms import class_positions
from ..datasets.id_tables import FOLD, TRUTH, IdTable
from ..datasets.labels import one_spelling
from ..datasets.text import csv_bytes
from ..engine.placing import Placer
from ..stats.scores import marks
from ..store.run import Run
from ..store.workspace import all_runs, folder_for, last_run, remember
from ..store.writing import locked, require_no_orphans, write_run
from .submitting import Written


def _require_predictions(table: IdTable, given: np.ndarray, labels: np.ndarray, task: Task) -> None:
    """A column of labels, if it has one, shows whether its ids mean our rows."""
    if np.array_equal(given, marks(labels, len(task.classes))):
        raise UserError(f"{table.file}: it holds the true labels. Give a model's probabilities.")
    column = table.column(TRUTH)
    if column and not task.has_tags and column not in task.classes:
        named = class_positions(one_spelling(table.columns[column].tolist()), task.classes)
        is_predicted = named.min() < 0 or np.array_equal(named, given.argmax(1))
        if not is_predicted and (differs := named != labels).mean() > 0.25:
            raise table.refuse(
                int(differs.argmax()),
                f"its {column} is not that row's, nor is it in {differs.sum() - 1:,} more. Its ids "
                "mean other rows: take those of `digits data --folds-to`.",
            )


def _checks(table: IdTable, rows: np.ndarray, split: Split) -> dict[str, int]:
    """What its own column of folds shows, if it has one."""
    found = {}
    if fold := table.column(FOLD):
        theirs = np.unique(table.columns[fold], return_inverse=True)[1][rows.argsort()]
        lowest, highest = span(theirs, split.folds)
        found["in other folds"] = int(np.sum((lowest != highest)[theirs]))
        found["torn"] = int(Split(theirs, split.groups, split.keys).torn.sum())
    return found


def _fold_counts(table: IdTable) -> list[int]:
    """The file's own, in case those folds are ours; and then that of the runs it will meet."""
    fold = table.column(FOLD)
    own = len(set(table.columns[fold].tolist())) if fold else 0
    last = [run.plan.folds for run in all_runs() if run.name == last_run("cv")[0]]
    return [own] * (2 <= own <= 20) + (last or [Plan.folds])


def write_folds(placer: Placer, path: Path) -> Written:
    if path.exists() and not (path.is_file() and path.read_bytes().startswith(b"id,fold\n")):
        raise UserError(f"{path} is there already, and is no list of folds. Give another file.")
    content = csv_bytes({"id": placer.task.ids, "fold": placer.split.folds})
    return Written({"folds_file": write_atomically(path, content)})


def import_run(
    whole: Task, oof_file: Path, test_file: Path | None, name: str, folds: int | None
) -> Run:
    task, table = without_test_rows(whole)[0], IdTable.read(oof_file, whole)
    if task is not whole:  # the file may have the rows that are never scored, or lack them
        table = table.some(np.isin(whole.ids[table.rows_among(whole.ids, "training")], task.ids))
    rows = table.rows_among(task.ids, "training", all_of_them=True)
    _require_predictions(table, given := table.probabilities(task), task.labels[rows], task)
    oof = given[rows.argsort()]
    test = oof[:0]
    if test_file:
        if not len(task.test_ids):
            raise UserError(f"{test_file}: {task.source} has no test rows for it. Leave it out.")
        of_test = IdTable.read(test_file, task)
        order = of_test.rows_among(task.test_ids, "test", all_of_them=True).argsort()
        test = of_test.probabilities(task)[order]
    recipe = Recipe(name="imported", tta="none")
    for count in [folds] if folds is not None else _fold_counts(table):
        split = Placer(task, Plan(recipe, folds=count, seeds=1)).split
        if (checks := _checks(table, rows, split)).get("in other folds") == 0:
            break
    files = [("import", str(file)) for file in (oof_file, test_file) if file]
    plan = Plan(recipe, folds=count, seeds=1, added=Added(digest(oof, test), files, checks))
    folder = folder_for(name)
    with locked(folder):
        require_no_orphans(folder, "**")
        there = Run(folder) if (folder / "run.json").exists() else None
        if there and not (there.plan.added.is_import and np.array_equal(there.oof, oof)):
            raise UserError(
                f"{folder} already holds another run. Give another --run, or remove that one "
                "with `digits runs remove`."
            )
        run = write_run(folder, plan, task, split, "another tool")
        for member in plan.members:
            own, of = oof[split.folds == member.fold], task.test_digest if test_file else "none"
            run.file(member).write_member(Member([], 0, 0.0, "", own, own, test, of))
    remember(run)
    return run
