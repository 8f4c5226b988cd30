"""The data and its audit, in words. Rows count from 1, without the header."""

from collections.abc import Iterable

from ..analysis.audit import Audit, Preview
from ..core import describe
from ..core.task import Task
from ..stats import ALPHA
from .wording import counted, p_value


@describe.register
def _task(task: Task) -> str:
    listed = ", ".join(task.classes[:12]) + (", …" if len(task.classes) > 12 else "")
    lines = [
        f"{task.source}: {len(task.labels):,} training and {len(task.test_images):,} test "
        f"images of {'×'.join(map(str, task.shape))}, {len(task.classes)} classes ({listed})"
        + ("" if task.answers is None else ", with an answer key"),
        task.group_by
        and f"Rows with the same {task.group_by} stay in one fold; --group none turns that off.",
        task.form_note,
    ]
    return "\n".join(filter(None, lines))


@describe.register
def _preview(preview: Preview) -> str:
    return f"{preview.task}\nFingerprint: {preview.task.fingerprint}"


@describe.register
def _audit(audit: Audit) -> str:
    return "\n".join(findings(audit))


def _rows(rows: Iterable[int], most: int = 5) -> str:
    numbers = [str(row + 1) for row in rows]
    return "rows " + ", ".join(numbers[:most] + ["…"] * (len(numbers) > most))


def _by_chance(count: int, rows: int) -> str:
    return " So few may be alike by chance." if count < 0.005 * rows else ""


def findings(audit: Audit) -> list[str]:
    counts, classes = audit.counts, audit.task.classes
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
    if len(near := audit.near_copies):
        duplicates = "no exact ones." if duplicates == "none." else duplicates
        duplicates += (
            f" Near-copies: {counted(len(near), 'image')} ({_rows(near)}), each kept in one fold "
            f"with the image that it looks like.{_by_chance(len(near), counts.sum())}"
        )
    lines.append(f"Duplicates: {duplicates}")

    if audit.shifts:
        overlap = audit.overlap
        lines.append(f"Overlap: {counted(overlap.same, 'test image')} among the training rows.")
        if more := overlap.near - overlap.same:
            lines[-1] += f" Near-copies: {more:,} more.{_by_chance(more, overlap.rows)}"
        if overlap.trains_on_test:
            lines[-1] += " That is training on the test: no submission will be written."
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
