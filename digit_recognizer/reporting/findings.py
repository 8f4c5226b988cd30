"""The audit of the data, in words. Rows count from 1, without the header."""

from collections.abc import Iterable

from ..datasets.audit import Audit
from ..datasets.competition import Competition
from ..stats import ALPHA
from .sentences import counted, p_value


def _rows(rows: Iterable[int], most: int = 5) -> str:
    numbers = [str(row + 1) for row in rows]
    return "rows " + ", ".join(numbers[:most] + ["…"] * (len(numbers) > most))


def findings(competition: Competition, audit: Audit) -> list[str]:
    counts, classes = audit.counts, competition.classes
    ratio = counts.max() / counts.min()
    advice = "accuracy is a fair measure" if ratio < 2 else "accuracy will favour the large classes"
    values = audit.histogram.nonzero()[0]
    lines = [
        "Nulls: none; a file with an empty or non-numeric cell does not load.",
        f"Balance: from {counted(counts.min(), 'row')} (class {classes[counts.argmin()]}) to "
        f"{counts.max():,} (class {classes[counts.argmax()]}), a ratio of {ratio:.2f}: {advice}.",
        f"Pixels: {values[0]} to {values[-1]}, mean {audit.mean:.1f}, deviation "
        f"{audit.deviation:.1f}; {audit.histogram[0] / audit.histogram.sum():.1%} are 0. "
        f"{audit.constant_pixels.sum()} of {audit.constant_pixels.size} positions never change.",
    ]

    blank = f"{len(audit.blank_rows)} in training"
    blank += f" ({_rows(audit.blank_rows)})" if len(audit.blank_rows) else ""
    lines.append(f"Blank images: {blank}, {len(audit.blank_test_rows)} in test.")

    duplicates = "none."
    if len(audit.repeated_rows):
        duplicates = (
            f"{counted(len(audit.repeated_rows), 'repeat')} of an earlier image "
            f"({_rows(audit.repeated_rows)}); every split keeps copies on one side. "
            f"Conflicting labels: {counted(len(audit.conflicting_rows), 'image')}"
            + "".join(f" ({_rows(rows)})" for rows in audit.conflicting_rows[:3])
            + "."
        )
    lines.append(f"Duplicates: {duplicates}")

    if audit.shifts:
        overlap = f"Overlap: {counted(competition.overlap, 'test image')} among the training rows."
        refusal = " That is training on the test: no submission will be written."
        lines.append(overlap + refusal * competition.trains_on_test)
        shifted = [s for s in audit.shifts if s.p < ALPHA]
        shown = shifted or [max(audit.shifts, key=lambda shift: shift.distance)]
        gaps = "; ".join(f"{s.trait}, KS distance {s.distance:.3f}, {p_value(s.p)}" for s in shown)
        lines.append(
            f"Shift: the test images differ ({gaps}), so OOF accuracy may not carry over."
            if shifted
            else f"Shift: none seen in ink, position or size (largest: {gaps})."
        )
    lines.append(f"Least like their class: {_rows(audit.least_typical)} (odd, but seldom wrong).")
    return lines
