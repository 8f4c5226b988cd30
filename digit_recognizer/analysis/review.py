"""What a person's blind review says about a run's labels."""

from collections import Counter
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Literal

from ..core import Result
from ..core.errors import UserError
from ..core.files import write_atomically
from ..datasets.review_file import NO_CLASS, ReviewedRow, read_review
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
    strata: dict[str, Stratum]  # by group
    confirmed: list[Correction]
    unclear: int  # `cannot tell`, or two answers that agree on nothing
    seen_once: int  # disagreements that have not had their second look
    unanswered: int
    noise: NoiseRate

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


def judge_review(run: Run, path: str | Path) -> Review:
    if run.labels.ndim == 2:
        raise UserError("The blind review is for one class a row, and this run's rows have tags.")
    classes = run.classes
    file = read_review(Path(path), classes, len(run.labels), run.fingerprint)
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
    return Review(
        run,
        Path(path),
        strata,
        confirmed,
        counts["unclear"],
        counts["seen once"],
        file.unanswered,
        noise_rate(list(strata.values())),
    )


def write_corrections(review: Review) -> Path:
    columns = {f.name: [vars(c)[f.name] for c in review.confirmed] for f in fields(Correction)}
    if review.run.task.has_own_ids:
        columns["id"] = [*review.run.task.ids[[c.row - 1 for c in review.confirmed]]]
    return write_atomically(review.run.folder / "corrections.csv", csv_bytes(columns))
