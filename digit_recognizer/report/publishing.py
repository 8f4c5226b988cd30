"""Writing a run's report, and the files that go with it."""

from pathlib import Path

from ..analysis.evaluation import Evaluation
from ..analysis.review import Review, judge_review, write_corrections
from ..analysis.submitting import Submission, Written
from ..analysis.suspects import write_suspects
from ..core.errors import UserError
from ..core.files import write_atomically
from ..core.progress import note
from .page import is_report_on, report_html


def review_of(judged: Evaluation, file: str | Path | None) -> Review | None:
    return None if file is None else judge_review(judged.run, file)


def write_page(
    judged: Evaluation, path: str | Path | None, review: str | Path | None, *, overwrite: bool
) -> Path:
    if path and Path(path).is_file() and not (overwrite or is_report_on(judged.run, Path(path))):
        raise UserError(f"{path} is no report on this data. Give another path, or overwrite=True.")
    page = report_html(judged, review=review_of(judged, review))
    return write_atomically(Path(path or judged.run.folder / "report.html"), page)


def write_findings(
    judged: Evaluation, reviewed: Review | None, submission: Submission, tta: bool | None
) -> Written:
    written = Written({"suspects_file": None, "report": None})
    try:
        written.files["suspects_file"] = write_suspects(judged)
        if reviewed:
            written.files["corrections_file"] = write_corrections(reviewed)
        page = report_html(judged, review=reviewed, test_score=submission.test_score, tta=tta)
        written.files["report"] = write_atomically(judged.run.folder / "report.html", page)
    except UserError as error:  # a read-only run is still judged
        note(f"No report was written. {error}")
    return written
