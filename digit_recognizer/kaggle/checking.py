"""All that is settled before an upload: the file's form, its run, and whether it may be sent."""

import contextlib
import hashlib
from dataclasses import dataclass
from pathlib import Path

from ..analysis.current import current_task
from ..core.errors import UserError
from ..core.progress import note
from ..core.task import Task
from ..datasets.forms import check_submission, metric_of
from ..datasets.grouping import overlap_of
from ..datasets.loading import load
from ..datasets.practice import PRACTICE
from ..datasets.submissions import read_answers
from ..stats.metrics import Scored
from ..store.run import Run
from ..store.workspace import all_runs, open_run
from . import checked_slug
from .download import DATA, note_origin, origin

# Answers to other images agree by chance, on a tenth of the rows where there are ten classes.
SAME_IMAGES_AGREEMENT = 0.9


@dataclass(frozen=True)
class Entry:
    """A file that is fit to send."""

    file: Path
    slug: str
    content: bytes  # plain CSV, however the file was saved
    rows: int
    run: Run | None  # the run that wrote it, and its copy there
    kept: Path | None
    oof: Scored | None
    metric: str

    @property
    def digest(self) -> str:
        """The same for the same answers, in any order of rows."""
        return hashlib.sha256(b"\n".join(sorted(self.content.splitlines()))).hexdigest()[:12]


def check(
    file: Path, *, run: str | None = None, data: Task | None = None, slug: str | None = None
) -> Entry:
    content = (answers := read_answers(file, are_predictions=True)).content
    maker, kept = _trace(file, _rows(content), open_run(run) if run else None)
    if maker and not data:
        data = maker.task
        with contextlib.suppress(UserError):  # its folder may hold another competition by now
            data = current_task(maker)
    elif maker:
        data = current_task(maker, data)
    elif not data:
        if not DATA.exists():
            raise UserError(
                f"{file}: no run here wrote it, and there is no {DATA}/ to check it against. "
                "Add --data kaggle, or give --data the competition's files."
            )
        data = load(DATA)
        note_origin(data)
    _require_fair(file, data, "it answers")
    metric = metric_of(data)
    check_submission(answers, data, None if maker else metric)  # a run's own were checked

    source = origin(data) or (origin(maker.task) if maker else None)
    slug = checked_slug(slug or source)
    if source and source.lower() != slug.lower():
        note(f"The data came from {source}; submitting to {slug}, as asked.")
    has_oof = maker and maker.plan.kind == "cv" and not maker.missing()
    oof = maker.oof_score if maker and has_oof else None
    metric_name = maker.metric_name if maker else metric.name
    return Entry(file, slug, content, len(answers.ids), maker, kept, oof, metric_name)


def _rows(content: bytes) -> set[bytes]:
    return set(content.splitlines()[1:])


def _trace(file: Path, rows: set[bytes], named: Run | None) -> tuple[Run | None, Path | None]:
    """The run that keeps these answers: the one named, or else the last to write them."""
    copies = [
        (run, kept, len(rows & theirs) / max(len(rows), len(theirs)))
        for run in all_runs() + ([named] if named else [])
        for kept in run.folder.glob("submissions/*.csv")
        for theirs in [_rows(kept.read_bytes())]
    ]
    same = [(run, kept) for run, kept, agreement in copies if agreement == 1]
    for run, _ in same:
        _require_fair(file, run.task, f"run {run.name} made it from")
    if not same:  # a practice file with a few labels edited is still one
        for run in {run for run, _, agreement in copies if agreement >= SAME_IMAGES_AGREEMENT}:
            _require_fair(file, run.task, f"it nearly repeats what {run.name} made from")
    if named and not (same := [(run, kept) for run, kept in same if run is named]):
        raise UserError(f"{file}: run {named.name} did not write these answers. Leave out --run.")
    return max(same, key=lambda copy: copy[1].stat().st_mtime_ns) if same else (None, None)


def _require_fair(file: Path, data: Task, relation: str) -> None:
    if (overlap := overlap_of(data)).trains_on_test:
        raise UserError(
            f"{file}: {relation} {data.source}, where {overlap}, so it would be scored "
            "on memory. Train on the competition's own files, with --data kaggle."
        )
    if data.source in PRACTICE or data.answers is not None:
        raise UserError(
            f"{file}: {relation} practice data ({data.source}, which has an answer key), so it "
            "is no entry for Kaggle. Train on the competition's own files, with --data kaggle."
        )
    if not len(data.test_ids):
        raise UserError(
            f"{data.source}: no test rows to check {file} against. "
            "Give --data the folder with the competition's test file."
        )
