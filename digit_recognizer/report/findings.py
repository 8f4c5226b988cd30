"""The data and its audit, in words. Rows count from 1, without the header."""

from collections.abc import Iterable
from pathlib import Path

from ..analysis.audit import Audit, Preview
from ..core import describe
from ..core.plan import Plan
from ..core.recipe import Recipe
from ..core.task import Task
from ..datasets.forms import metric_of, written_form
from ..datasets.labels import some_of
from ..datasets.targets import positive_class
from ..learners.pretrained import backbones_in
from ..stats import ALPHA
from .wording import counted, detail, p_value


def _metric_and_form(task: Task) -> str:
    metric = metric_of(task)
    of_class = f" of class {task.classes[1]}" * (metric.title == "F1")
    line = f"Metric: {metric.title}{of_class}. If the competition has another, give --metric."
    if task.has_tags and task.form in ("tags", ""):
        line += "\nIf the spaces belong to the classes' names, give --metric accuracy."
    if not len(task.test_ids):
        return line
    positive = task.classes[positive_class(task.header[-1], task.classes)]
    flip = "" if positive.isdecimal() else " (if the other is wanted, name the classes 0 and 1)"
    form = {
        "label": "one class for each row",
        "tags": "each row's tags, with spaces between",
        "top": "each row's likeliest classes, in order",
        "probability": f"the probability of class {positive}{flip}",
        "number": f"0 for {task.classes[0]} and 1 for {task.classes[1]}",
        "probabilities": "a probability for each class",
    }[written_form(task, metric)]
    if task.has_tags and task.form == "probabilities":
        form = f"{'a probability' if metric.takes_probabilities else '0 or 1'} for each tag"
    origin = (
        "The sample submission and the metric decide that"
        if task.form
        else "A sample submission would change that"
    )
    return f"{line}\nSubmission: {form}. {origin}."


def describe_recipe(plan: Plan) -> str:
    def words(recipe: Recipe) -> str:
        names = " and ".join(Path(n.partition("#")[0]).name for n in backbones_in(recipe.backbone))
        size = f" at {recipe.size} pixels" if recipe.size else ""
        if recipe.name == "imported":
            return "another tool's predictions"
        if not recipe.backbone:
            layers = "".join(detail(f" of the layers {recipe.layers}"))
            return f"{recipe.model or f'a network{layers}'}, from scratch{size}"
        blocks = "all of it" if recipe.tune < 0 else f"its last {counted(recipe.tune, 'block')}"
        return f"{names}{size}, " + (f"with {blocks} fine-tuned" if recipe.tune else "frozen")

    return f"Recipe {plan.recipe.name}: {'; '.join(words(part.recipe) for part in plan.trained)}."


@describe.register
def _task(task: Task) -> str:
    what = "pictures" if task.train_pictures else f"images of {'×'.join(map(str, task.shape))}"
    lines = [
        f"{task.source}: {len(task.labels):,} training and {len(task.test_images):,} test "
        f"{what}, {len(task.classes)} {'tags' if task.has_tags else 'classes'} "
        f"({some_of(task.classes)})" + ("" if task.answers is None else ", with an answer key"),
        _metric_and_form(task),
        task.group_by
        and f"Rows with the same {task.group_by} stay in one fold; --group none turns that off.",
        task.form_note,
    ]
    return "\n".join(filter(None, lines))


@describe.register
def _preview(preview: Preview) -> str:
    fingerprint = detail(f"Fingerprint, to tell data sets apart: {preview.task.fingerprint}")
    return "\n".join([str(preview.task), describe_recipe(preview.plan), *fingerprint])


@describe.register
def _audit(audit: Audit) -> str:
    return "\n".join(findings(audit))


def _rows(task: Task, rows: Iterable[int], most: int = 5) -> str:
    """Pictures go by their ids."""
    names = [str(row + 1 if task.train_ids is None else task.train_ids[row]) for row in rows]
    listed = some_of(names, most)
    return f"rows {listed}" if task.train_ids is None else listed


def _by_chance(count: int, rows: int) -> str:
    return " So few may be alike by chance." if count < 0.005 * rows else ""


def findings(audit: Audit) -> list[str]:
    task, counts, classes = audit.task, audit.counts, audit.task.classes
    ratio = counts.max() / max(counts.min(), 1)
    advice = "accuracy is a fair measure" if ratio < 2 else "accuracy will favour the large classes"
    advice = f": {advice}" if task.metric == "accuracy" and not task.has_tags else ""
    values = audit.histogram.nonzero()[0]
    lines = [
        "Missing values: none.",
        f"Balance: from {counted(counts.min(), 'row')} (class {classes[counts.argmin()]}) to "
        f"{counts.max():,} (class {classes[counts.argmax()]}), a ratio of {ratio:.2f}{advice}.",
        f"Pixels: {values[0]} to {values[-1]}, mean {audit.mean:.1f}, deviation "
        f"{audit.deviation:.1f}; {audit.histogram[0] / audit.histogram.sum():.1%} are 0. "
        f"{audit.constant_pixels.sum()} of {audit.constant_pixels.size} positions never change.",
    ]

    if task.train_ids is not None:  # the lines on cells and pixels say nothing of photos
        lines = lines[1:2] if task.is_photographic else lines[1:]

    blank = f"{len(audit.blank_rows)} in training"
    blank += f" ({_rows(task, audit.blank_rows)})" if len(audit.blank_rows) else ""
    lines.append(f"Blank images: {blank}, {len(audit.blank_test_rows)} in test.")

    duplicates = "none."
    if len(audit.repeated_rows):
        duplicates = (
            f"{counted(len(audit.repeated_rows), 'repeat')} of an earlier image "
            f"({_rows(task, audit.repeated_rows)}); every split keeps copies on one side. "
            f"Conflicting labels: {counted(len(audit.conflicting_rows), 'image')}"
            + "".join(f" ({_rows(task, rows)})" for rows in audit.conflicting_rows[:3])
            + "."
        )
    if len(near := audit.near_copies):
        duplicates = "no exact ones." if duplicates == "none." else duplicates
        duplicates += (
            f" Near-copies: {counted(len(near), 'image')} ({_rows(task, near)}), each kept in "
            f"one fold with the image that it looks like.{_by_chance(len(near), len(task.labels))}"
        )
    lines.append(f"Duplicates: {duplicates}")

    if audit.shifts:
        overlap = audit.overlap
        lines.append(f"Overlap: {counted(overlap.same, 'test image')} among the training rows.")
        if more := overlap.near - overlap.same:
            lines[-1] += f" Near-copies: {more:,} more.{_by_chance(more, overlap.rows)}"
        if overlap.trains_on_test:
            lines[-1] += " That is training on the test: no submission will be written."
        traits = "light, colour or texture" if task.is_photographic else "ink, position or size"
        shifted = [s for s in audit.shifts if s.p < ALPHA]
        shown = shifted or [max(audit.shifts, key=lambda shift: shift.distance)]
        gaps = "; ".join(f"{s.trait}, KS distance {s.distance:.3f}, {p_value(s.p)}" for s in shown)
        differ = ", ".join(shift.trait for shift in shifted)
        lines.append(
            f"Shift: the test images differ from the training images in {differ}, so they may "
            "score lower than held-out training rows do."
            if shifted
            else f"Shift: the test images look like the training images in {traits}."
        )
        lines += detail(f"The largest difference: {gaps}.")
    odd = _rows(task, audit.least_typical)
    lines.append(f"Least like their class: {odd}. Such images are odd, but seldom mislabelled.")
    return lines
