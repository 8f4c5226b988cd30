"""Writing a run's report, and the files that go with it."""

from collections.abc import Callable
from pathlib import Path

from ..analysis.evaluation import Evaluation
from ..analysis.review import Review, judge_review, keep_review, kept_review, write_corrections
from ..analysis.submitting import Submission, Written
from ..analysis.suspects import write_suspects
from ..core.errors import UserError
from ..core.files import write_atomically
from ..core.progress import note
from .page import is_report_on, report_html


def review_of(judged: Evaluation, file: str | Path | None) -> Review | None:
    """That in the file, which is then kept; or else the one that was kept for this data."""
    if file is None:
        return kept_review(judged.run)
    keep_review(review := judge_review(judged.run, file))
    return review


def write_page(
    judged: Evaluation, path: str | Path | None, review: str | Path | None, *, overwrite: bool
) -> Path:
    if path and Path(path).is_file() and not (overwrite or is_report_on(judged.run, Path(path))):
        raise UserError(f"{path} is no report on this data. Give another path, or overwrite=True.")
    page = report_html(judged, review=review_of(judged, review))
    return write_atomically(Path(path or judged.run.folder / "report.html"), page)


def _tried(what: str, write: Callable[[], Path]) -> Path | None:
    """A read-only run is still judged, and a CSV that is open in Excel stops no other file."""
    try:
        return write()
    except UserError as error:
        note(f"No {what} was written. {error}")
        return None


def write_findings(
    judged: Evaluation, reviewed: Review | None, submission: Submission, tta: bool | None
) -> Written:
    written = Written({"suspects_file": _tried("list of suspects", lambda: write_suspects(judged))})
    if reviewed:
        fullest = kept_review(judged.run) or reviewed  # an older file must not empty the list
        corrections = _tried("list of corrections", lambda: write_corrections(fullest))
        written.files["corrections_file"] = corrections
    page = report_html(judged, review=reviewed, submission=submission, tta=tta)
    path = judged.run.folder / "report.html"
    written.files["report"] = _tried("report", lambda: write_atomically(path, page))
    return written
