"""What a person's blind review says about a run's labels."""

from collections import Counter
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Literal

from ..core import ARTIFACTS, Result
from ..core.errors import UserError
from ..core.files import write_atomically
from ..core.progress import note
from ..core.task import digest
from ..datasets.review_file import NO_CLASS, ReviewedRow, ReviewFile, read_review, review_csv
from ..datasets.text import csv_bytes
from ..stats.labels import NoiseRate, Stratum, noise_rate
from ..store.run import Run

Finding = Literal["right", "wrong", "unclear", "seen once"]


@dataclass(frozen=True)
class Correction:
    row: int  # from 1
    label: str
    corrected: str


@dataclass(frozen=True, repr=False)
class Review(Result):
    run: Run
    path: Path
    file: ReviewFile
    strata: dict[str, Stratum]  # by group
    confirmed: list[Correction]
    unclear: int  # `cannot tell`, or two answers that agree on nothing
    seen_once: int  # disagreements that have not had their second look
    noise: NoiseRate

    @property
    def unanswered(self) -> int:
        return len(self.file.entries) - self.reviewed

    @property
    def is_finished(self) -> bool:
        return not (self.unanswered or self.seen_once or self.file.missing_lines)

    @property
    def reviewed(self) -> int:
        return sum(stratum.reviewed for stratum in self.strata.values())

    @property
    def upper_limit_informs(self) -> bool:
        """Not if it allows more wrong labels than the model has errors."""
        return self.noise.ceiling[0] > self.run.oof_accuracy.value


def finding(entry: ReviewedRow, label: int) -> Finding:
    """One slip of a finger must not condemn a label: that takes the same other class twice."""
    if label in (entry.first, entry.second):
        return "right"
    if entry.first == NO_CLASS:
        return "unclear"
    if entry.second is None:
        return "seen once"
    return "wrong" if entry.first == entry.second else "unclear"


def data_name(run: Run) -> str:
    """What a review holds for. Unlike the fingerprint, it outlasts a new test file."""
    return digest(run.digests["images"], run.digests["labels"])


def _noise(file: ReviewFile, strata: list[Stratum], seen_once: int) -> NoiseRate:
    if file.missing_lines:  # what a filter leaves is no random sample, and speaks only for itself
        seen = [replace(stratum, rows=stratum.reviewed) for stratum in strata]
        return noise_rate([*seen, Stratum(sum(s.rows - s.reviewed for s in strata), 0, 0)])
    # The estimate counts undecided rows as right, so it would read "none wrong" here.
    is_open = seen_once or any(s.rows and s.undecided == s.reviewed for s in strata)
    noise = noise_rate(strata)
    return replace(noise, estimate=None) if is_open else noise


def judge_review(run: Run, path: str | Path) -> Review:
    if run.labels.ndim == 2:
        raise UserError("The blind review is for one class a row, and this run's rows have tags.")
    classes = run.classes
    # Reviews that earlier versions saved name their data by its fingerprint.
    file = read_review(Path(path), classes, len(run.labels), data_name(run), run.fingerprint)
    findings = {entry: finding(entry, int(run.labels[entry.row])) for entry in file.answered}
    strata = {}
    for group, size in file.group_sizes.items():
        counts = Counter(found for entry, found in findings.items() if entry.group == group)
        undecided = counts["unclear"] + counts["seen once"]
        strata[group] = Stratum(size, counts.total(), counts["wrong"], undecided)
    confirmed = [
        Correction(entry.row + 1, classes[run.labels[entry.row]], classes[entry.first])
        for entry in sorted(findings, key=lambda entry: entry.row)
        if findings[entry] == "wrong" and entry.first is not None
    ]
    counts = Counter(findings.values())
    unclear, seen_once = counts["unclear"], counts["seen once"]
    noise = _noise(file, list(strata.values()), seen_once)
    return Review(run, Path(path), file, strata, confirmed, unclear, seen_once, noise)


def _fullness(review: Review) -> tuple[bool, int, int]:
    return not review.file.missing_lines, review.reviewed, -review.seen_once


def kept_review(run: Run) -> Review | None:
    """The fullest review that was ever given for this data; of equals, the latest."""
    reviews, paths = [], (ARTIFACTS / ".reviews" / data_name(run)).glob("*.csv")
    for path in sorted(paths, key=lambda path: path.lstat().st_mtime_ns, reverse=True):
        try:
            reviews.append(judge_review(run, path))
        except UserError as error:
            note(f"A review that was kept is left out. {error}")
    return max(reviews, key=_fullness, default=None)


def keep_review(review: Review) -> None:
    """Outside the run, which can be removed; and under its digest, so that it replaces no other."""
    run, name = review.run, data_name(review.run)
    content = review_csv(review.file, run.classes, name)
    try:
        write_atomically(ARTIFACTS / ".reviews" / name / f"{digest(content)}.csv", content)
    except UserError as error:
        note(f"No copy of the review is kept, so give --review next time too. {error}")
    if (kept := kept_review(run)) and _fullness(kept) > _fullness(review):
        note(f"{kept.path} has more answers than {review.path}, and is used without --review.")


def write_corrections(review: Review) -> Path:
    columns = {f.name: [vars(c)[f.name] for c in review.confirmed] for f in fields(Correction)}
    if review.run.task.has_own_ids:
        columns["id"] = [*review.run.task.ids[[c.row - 1 for c in review.confirmed]]]
    return write_atomically(review.run.folder / "corrections.csv", csv_bytes(columns))
