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

    duplicates = [
        f"{counted(len(rows), noun)} of an earlier image ({_rows(rows)})"
        for rows, noun in ((audit.repeated_rows, "repeat"), (audit.near_copies, "near-repeat"))
        if len(rows)
    ]
    kept = ["every split keeps copies on one side"] if duplicates else ["none"]
    lines.append(f"Duplicates: {'; '.join(duplicates + kept)}.")
    if len(audit.repeated_rows):
        examples = "".join(f" ({_rows(rows)})" for rows in audit.conflicting_rows[:3])
        lines[-1] += (
            f" Conflicting labels: {counted(len(audit.conflicting_rows), 'image')}{examples}."
        )

    if audit.shifts:
        refusal = " That is training on the test: no submission will be written."
        lines.append(f"Overlap: {audit.overlap}.{refusal if audit.overlap.trains_on_test else ''}")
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
